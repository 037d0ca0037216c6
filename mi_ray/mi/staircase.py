"""Runs an estimator up a staircase of known MI, and keeps every estimate."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.data.known_mi.pairs import Pairs
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.classical import CLASSICAL
from mi_ray.mi.critics import build_critic
from mi_ray.mi.fitting import fit_critic
from mi_ray.runtime import reseed, seeded
from mi_ray.trial import TrialContext

STRETCH = 50  # steps between chances to checkpoint
DRAW_AT_ONCE = 256


class Climber(nn.Module):
    """A critic with its objective. Called with a step, it scores that step's fresh batch."""

    def __init__(self, pairs: Pairs, config: EstimatorTrial, device: torch.device) -> None:
        super().__init__()
        self.pairs, self.config, self.device = pairs, config, device
        sizes = math.prod(pairs.x_shape), math.prod(pairs.y_shape)
        self.critic = build_critic(config.critic.name, *sizes, config.critic.depth, config.critic.width)
        self.objective = BOUNDS[config.estimator].objective()

    def forward(self, step: int) -> tuple[Tensor, Tensor]:
        # Seeded by the step alone, so all estimators meet the same batches, and so does a resumed run.
        reseed(self.device, self.config.seed, "staircase", step)
        bits = self.config.staircase.bits[step // self.config.staircase.steps]
        x, y = self.pairs.draw(self.config.critic.batch_size, bits)
        return self.objective(self.critic(x.flatten(1), y.flatten(1)))


def climb(pairs: Pairs, config: EstimatorTrial, context: TrialContext) -> np.ndarray:
    """Bits, (levels, estimates at each). From where a critic's weights stop being finite, they are NaN."""
    with seeded(context.runtime.device, config.seed, "critic"):
        nats = (_classical if config.estimator in CLASSICAL else _variational)(pairs, config, context)
    return np.reshape(nats, (len(config.staircase.bits), -1)) / math.log(2)


def _variational(pairs: Pairs, config: EstimatorTrial, context: TrialContext) -> list[float]:
    """One critic throughout. Each estimate is made before the critic learns from that batch."""
    device, total = context.runtime.device, len(config.staircase.bits) * config.staircase.steps
    climber = Climber(pairs, config, device).to(device)
    weights = list(climber.parameters())
    optimizer = torch.optim.Adam([{"params": weights}], config.critic.lr, fused=True)
    checkpoint, nats = context.checkpoint("staircase"), list[float]()
    if state := checkpoint.load():
        climber.load_state_dict(state["climber"])
        optimizer.load_state_dict(state["optimizer"])
        nats = state["nats"].tolist()
    while len(nats) < total and all(weight.isfinite().all() for weight in weights):
        steps = min(STRETCH, total - len(nats))
        if weights:
            nats += fit_critic(climber, lambda step: climber(len(nats) + step), optimizer, steps).train
        else:
            nats += torch.stack([climber(len(nats) + step)[1] for step in range(steps)]).tolist()
        if checkpoint.due():
            state = {"climber": climber.state_dict(), "optimizer": optimizer.state_dict()}
            checkpoint.save(state | {"nats": torch.tensor(nats, dtype=torch.float64)})
        context.progress("staircase", len(nats) / total)
    return nats + [math.nan] * (total - len(nats))


def _classical(pairs: Pairs, config: EstimatorTrial, context: TrialContext) -> list[float]:
    rows, repeats = config.classical.rows, config.classical.repeats
    total, checkpoint = len(config.staircase.bits) * repeats, context.checkpoint("staircase")
    nats: list[float] = (checkpoint.load() or {"nats": []})["nats"]
    for index in range(len(nats), total):
        reseed(context.runtime.device, config.seed, "staircase", index)
        bits = config.staircase.bits[index // repeats]
        parts = [pairs.draw(min(DRAW_AT_ONCE, rows - done), bits) for done in range(0, rows, DRAW_AT_ONCE)]
        x, y = (torch.cat(side).flatten(1) for side in zip(*parts, strict=True))
        if config.estimator == "gaussian":
            x, y = _leading_components(x, rows // 4), _leading_components(y, rows // 4)
        nats.append(CLASSICAL[config.estimator](x.cpu().numpy(), y.cpu().numpy()))
        if checkpoint.due():
            checkpoint.save({"nats": nats})
        context.progress("staircase", len(nats) / total)
    return nats


def _leading_components(values: Tensor, most: int) -> Tensor:
    """Canonical correlations need far more rows than columns."""
    if values.shape[1] <= most:
        return values
    basis, spread, _ = torch.pca_lowrank(values, most)
    return basis[:, spread > 1e-4 * spread[0]] if spread[0] > 0 else values[:, :1]
