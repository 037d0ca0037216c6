"""Runs an estimator up a staircase of known MI, and keeps every estimate."""

import hashlib
import math

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from mi_ray.config.estimator_names import trained_alike
from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.known_mi.pairs import PairSource
from mi_ray.mi.bounds import BOUNDS
from mi_ray.mi.classical import CLASSICAL
from mi_ray.mi.critics import build_critic
from mi_ray.mi.fitting import fit_critic
from mi_ray.runtime import Runtime, reseed, seeded
from mi_ray.training.stored_products import ProductStore
from mi_ray.trial import TrialContext

STRETCH = 50  # steps between chances to checkpoint
DRAW_AT_ONCE = 256


class StaircaseCritic(nn.Module):
    """A critic with its objective. Called with a step, it scores that step's fresh batch."""

    def __init__(self, pairs: PairSource, config: EstimatorTrial, device: torch.device) -> None:
        super().__init__()
        self.pairs, self.config, self.device = pairs, config, device
        sizes = math.prod(pairs.x_shape), math.prod(pairs.y_shape)
        self.critic = build_critic(config.critic.name, *sizes, config.critic.depth, config.critic.width)
        first, *self.other_bounds = (BOUNDS[name] for name in trained_alike(config.estimator))
        self.objective, self.runtime = first.objective(), Runtime(device)
        if config.critic.compile:
            self.critic.compile(mode=self.runtime.compile_mode)
        self.centres = [side.mean(0) for side in _rows(pairs, 1024, 0.0)] if config.critic.centre else []

    def forward(self, step: int) -> tuple[Tensor, Tensor]:
        """The value to maximise, and the estimate of each estimator that trains its critic this way."""
        # Seeded by the step alone, so all estimators meet the same batches, and so does a resumed run.
        reseed(self.device, self.config.seed, "staircase", step)
        bits = self.config.staircase.bits[step // self.config.staircase.steps]
        x, y = (side.flatten(1) for side in self.pairs.draw(self.config.critic.batch_size, bits))
        if self.centres:
            x, y = x - self.centres[0], y - self.centres[1]
        with self.runtime.autocast(self.config.critic.precision):
            scores = self.critic(x, y).float()
        value, estimate = self.objective(scores)
        return value, torch.stack(
            [estimate, *(bound.estimate(scores.detach()) for bound in self.other_bounds)]
        )


def run_staircase(pairs: PairSource, config: EstimatorTrial, context: TrialContext) -> np.ndarray:
    """Bits, (levels, estimates at each). From where a critic's weights stop being finite, they are NaN."""
    with seeded(context.runtime.device, config.seed, "critic"):
        if config.estimator in CLASSICAL:
            nats = np.array(_classical(pairs, config, context))
        else:
            column = trained_alike(config.estimator).index(config.estimator)
            nats = _variational_once(pairs, config, context)[:, column]
    return nats.reshape(len(config.staircase.bits), -1) / math.log(2)


def _variational_once(pairs: PairSource, config: EstimatorTrial, context: TrialContext) -> np.ndarray:
    """Estimators that train alike differ only in how they read the scores, so one run serves them all."""
    if len(alike := trained_alike(config.estimator)) == 1:
        return _variational(pairs, config, context)
    precision = context.runtime.precision(config.critic.precision)
    settings = config.model_dump_json(exclude={"estimator"}) + repr((config.versions(), alike, precision))
    name = f"staircases/{context.shared_id}-{hashlib.sha256(settings.encode()).hexdigest()[:12]}.safetensors"

    def train() -> bytes:
        return safetensors.numpy.save({"nats": np.ascontiguousarray(_variational(pairs, config, context))})

    return ProductStore(context).load_or_train(
        name, lambda content: safetensors.numpy.load(content)["nats"], train
    )


def _variational(pairs: PairSource, config: EstimatorTrial, context: TrialContext) -> np.ndarray:
    """(steps, estimators), from one critic. Each estimate is made before it learns from that batch."""
    device, total = context.runtime.device, len(config.staircase.bits) * config.staircase.steps
    critic = StaircaseCritic(pairs, config, device).to(device)
    weights = list(critic.parameters())
    optimizer = torch.optim.Adam([{"params": weights}], config.critic.lr, fused=True)
    nats, done = np.full((total, 1 + len(critic.other_bounds)), math.nan), 0
    checkpoint = context.checkpoint("staircase")
    precision = context.runtime.precision(config.critic.precision)
    # One staircase has one precision: on a machine where `auto` means another, it starts again.
    if (state := checkpoint.load()) and state.get("precision", precision) == precision:
        critic.load_state_dict(state["climber"])
        optimizer.load_state_dict(state["optimizer"])
        nats, done = state["nats"].numpy(), state["done"]

    def next_step(offset: int) -> tuple[Tensor, Tensor]:
        return critic(done + offset)

    while done < total and all(weight.isfinite().all() for weight in weights):
        steps = min(STRETCH, total - done)
        if weights:
            nats[done : done + steps] = fit_critic(critic, next_step, optimizer, steps).train
        else:
            nats[done : done + steps] = torch.stack(
                [next_step(offset)[1] for offset in range(steps)]
            ).tolist()
        done += steps
        if checkpoint.due():
            state = {"climber": critic.state_dict(), "optimizer": optimizer.state_dict()}
            checkpoint.save(state | {"nats": torch.from_numpy(nats), "done": done, "precision": precision})
        context.progress("staircase", done / total)
    return nats


def _classical(pairs: PairSource, config: EstimatorTrial, context: TrialContext) -> list[float]:
    rows, repeats = config.classical.rows, config.classical.repeats
    total, checkpoint = len(config.staircase.bits) * repeats, context.checkpoint("staircase")
    nats: list[float] = (checkpoint.load() or {"nats": []})["nats"]
    for index in range(len(nats), total):
        reseed(context.runtime.device, config.seed, "staircase", index)
        x, y = _rows(pairs, rows, config.staircase.bits[index // repeats])
        if config.estimator == "gaussian":
            x, y = _leading_components(x, rows // 4), _leading_components(y, rows // 4)
        nats.append(CLASSICAL[config.estimator](x.cpu().numpy(), y.cpu().numpy()))
        if checkpoint.due():
            checkpoint.save({"nats": nats})
        context.progress("staircase", len(nats) / total)
    return nats


def _rows(pairs: PairSource, count: int, bits: float) -> list[Tensor]:
    """x and y as (count, D), drawn in parts, since they may pass through a large network."""
    parts = [pairs.draw(min(DRAW_AT_ONCE, count - done), bits) for done in range(0, count, DRAW_AT_ONCE)]
    return [torch.cat(side).flatten(1) for side in zip(*parts, strict=True)]


def _leading_components(values: Tensor, most: int) -> Tensor:
    """Canonical correlations need far more rows than columns."""
    if values.shape[1] <= most:
        return values
    basis, spread, _ = torch.pca_lowrank(values, most)
    return basis[:, spread > 1e-4 * spread[0]] if spread[0] > 0 else values[:, :1]
