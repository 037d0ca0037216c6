"""The non-linear reader: one small network with a head for each task."""

import math
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from mi_ray.mi.fitting import fit_critic
from mi_ray.mi.labels.fold import LabelFold, Scorer, Target
from mi_ray.runtime import seeded
from mi_ray.training.schedule import rate_share

BATCH, EPOCHS, FEWEST_STEPS, MOST_STEPS = 256, 16, 80, 4000
MOST_WORK = 5e11  # weights × rows seen, so that thousands of classes cost seconds
RATE, GAIN_RATE, DECAY = 0.01, 0.06, 0.4
MOST_NOISE, NOISE_SLOPE = 0.6, 4.5  # it grows with the root of the axes a row: few axes hardly overfit
MOST_AXES = 1024
BUMPS = 3  # Gaussians in a measurement's density
GRADIENT_ROWS = 3000


class BinDensity(nn.Module):
    """A mixture of Gaussians over a measurement's normal scores, read at the centre of each bin."""

    centres: Tensor

    def __init__(self, target: Target) -> None:
        super().__init__()
        centres = torch.tensor(ndtri(np.cumsum(target.shares) - target.shares / 2)).float()
        self.register_buffer("centres", centres[:, None])

    def forward(self, outputs: Tensor) -> Tensor:
        weight, mean, log_sharpness = outputs[:, None].chunk(3)  # (bumps, 1, rows)
        log_sharpness = log_sharpness.clamp(-3, 5)
        log_density = weight + log_sharpness - ((self.centres - mean) * log_sharpness.exp()).square() / 2
        return log_density.logsumexp(0) + self.centres.square() / 2


class LabelNetwork(nn.Module):
    """Its input is the principal axes, half whitened: a faint attribute would else drown in a loud one.

    It learns a gain for each axis under a fixed total, and trains with noise added after the gains. So it
    learns to turn down the axes that do not help.
    """

    variances: Tensor

    def __init__(self, variances: Tensor, targets: dict[str, Target], width: int) -> None:
        super().__init__()
        self.register_buffer("variances", variances)
        self.log_gain = nn.Parameter(-variances.log() / 4)
        self.body = nn.Sequential(
            nn.Linear(len(variances), width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        # The tasks' heads are one matrix, since a step's time goes on the number of its operations.
        self.sizes = [target.classes if target.edges is None else 3 * BUMPS for target in targets.values()]
        heads = [nn.Linear(width, size) for size in self.sizes]
        self.head_weight = nn.Parameter(torch.cat([head.weight for head in heads]))
        self.head_bias = nn.Parameter(torch.cat([head.bias for head in heads])[:, None])
        self.readouts = nn.ModuleList(
            nn.Identity() if target.edges is None else BinDensity(target) for target in targets.values()
        )

    def forward(self, rows: Tensor, noise: Tensor | None = None) -> tuple[Tensor, ...]:
        """What each task's readout turns into scores: (outputs, rows), which is fast for few classes too."""
        gain = self.log_gain.exp()
        gain = gain * (gain.square() * self.variances).mean().rsqrt()
        hidden = self.body(rows * gain if noise is None else noise.addcmul(rows, gain))
        return torch.addmm(self.head_bias, self.head_weight, hidden.T).split(self.sizes)


def _inputs(fold: LabelFold) -> Tensor:
    return fold.axes.by_variance[:MOST_AXES]


def _trained(fold: LabelFold) -> LabelNetwork:
    rows, inputs = fold.axes.rows["train"], _inputs(fold)
    labels = torch.stack([fold.labels(task, "train") for task in fold.targets], dim=1)
    log_priors = [(fold.counts(task, "train") + 1e-3).log()[:, None] for task in fold.targets]
    is_large = (
        len(rows) > 20_000
        or sum(target.classes for target in fold.targets.values() if target.edges is None) > 96
    )
    with seeded(rows.device, fold.seed, "label network"):
        network = LabelNetwork(fold.axes.variances[inputs], fold.targets, 256 if is_large else 128).to(
            rows.device
        )
        weights = [*network.body.parameters(), network.head_weight, network.head_bias]
        size = min(BATCH, len(rows))
        affordable = MOST_WORK / (size * sum(weight.numel() for weight in weights))
        steps = round(max(FEWEST_STEPS, min(EPOCHS * len(rows) / size, MOST_STEPS, affordable)))
        groups: list[dict[str, Any]] = [
            {"params": weights},
            {"params": [network.log_gain], "lr": GAIN_RATE, "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, RATE, weight_decay=DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_share(step, steps, rise=20))
        # Drawn once, and read at a random offset: drawing it afresh would take a third of each step.
        noise = min(MOST_NOISE, NOISE_SLOPE * math.sqrt(len(inputs) / len(rows))) * torch.randn(
            2**16 + size * len(inputs), device=rows.device
        )
        offsets = torch.randint(2**16, (steps,)).tolist()
        passes = math.ceil(steps * size / len(rows))
        order = torch.cat([torch.randperm(len(rows), device=rows.device) for _ in range(passes)])
        rows = rows.index_select(1, inputs)

        def objective(step: int) -> tuple[Tensor, Tensor]:
            chosen = order[step * size : (step + 1) * size]
            added = noise[offsets[step] :][: size * len(inputs)].view(size, -1)
            outputs, wanted = network(rows.index_select(0, chosen), added), labels.index_select(0, chosen).T
            log_chances = [
                (readout(output) + log_prior).log_softmax(0).gather(0, own[None])
                for readout, output, own, log_prior in zip(
                    network.readouts, outputs, wanted, log_priors, strict=True
                )
            ]
            value = torch.cat(log_chances).sum() / size
            return value, value

        fit_critic(network, objective, optimizer, steps, schedule=schedule)
    return network.requires_grad_(False)


def mlp(fold: LabelFold, task: str) -> Scorer:
    network, inputs = fold.shared(_trained), _inputs(fold)
    place = list(fold.targets).index(task)
    return lambda rows: network.readouts[place](network(rows.index_select(1, inputs))[place]).T.contiguous()


def sensitive_directions(fold: LabelFold, task: str) -> tuple[Tensor, Tensor]:
    """Directions (axes, r) of variance 1 along which the network's answer changes most, and how much."""
    train, deviation = fold.axes.rows["train"], fold.axes.variances.sqrt()
    rows = train[:: math.ceil(len(train) / GRADIENT_ROWS)].clone().requires_grad_()
    with torch.enable_grad():
        scores = mlp(fold, task)(rows)
        # Softened, so that rows away from a boundary count too.
        log_chance = (scores / 2 + (fold.counts(task, "train") + 1e-3).log()).log_softmax(1)
        drawn = torch.multinomial(log_chance.detach().exp(), 1)
        (gradient,) = torch.autograd.grad(log_chance.gather(1, drawn).sum(), rows)
    whitened = (gradient * deviation)[:, _inputs(fold)].double()
    energy, turned = torch.linalg.eigh(whitened.T @ whitened)
    directions = train.new_zeros(len(deviation), len(energy))
    directions[_inputs(fold)] = turned.flip(1).float()
    return directions / deviation[:, None], energy.flip(0)
