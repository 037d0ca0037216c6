"""What the neural critics share: their layers, and training with averaged weights.

The networks are so small that autograd's bookkeeping would cost several times their arithmetic. So they are
written in numpy with their own slopes, which a test compares with finite differences. Rows lie along the last
axis, where sums over components and columns are fastest.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from mi_ray.mi.auto.fold import Fold
from mi_ray.runtime import without_denormals
from mi_ray.training.schedule import rate_share

_RESOLUTION = 0.004  # nats; smaller gains are not worth the steps
_PATIENCE = 3  # validations without a gain
_MEMORIES = 0.9, 0.98  # of Adam's two moments
_FAIR_TRIAL = 0.3  # the share of its steps that even a losing network gets
_CLEAR_LOSS = 0.1  # nats


@dataclass(frozen=True)
class Schedule:
    batch: int
    steps: int  # at most, for 7,000 training rows; it grows with their square root
    rate: float
    decay: float


class Weight:
    """An array to learn, and the objective's slope along it."""

    def __init__(self, start: np.ndarray, decays: bool = False) -> None:
        self.value, self.decays = np.array(start, np.float32), decays
        self.slope = np.zeros_like(self.value)


class Climber(Protocol):
    weights: list[Weight]

    def find_slopes(self, rows: np.ndarray) -> None:
        """Writes every weight's slope on these rows, in place."""

    def judge(self, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective, and each row's own log ratio."""


class StackedNetworks:
    """Several MLPs side by side, whose outputs start at zero. Each input has a gate, which can shut."""

    def __init__(
        self, gates: np.ndarray, members: int, width: int, outputs: int, rng: np.random.Generator
    ) -> None:
        self.log_gates = Weight(np.log(gates) / 3)  # a third, so that they move faster
        self.layers = [
            Weight(rng.standard_normal((members, width, len(gates))) / np.linalg.norm(gates), decays=True),
            Weight(rng.standard_normal((members, width, width)) / math.sqrt(3 * width), decays=True),
            Weight(np.zeros((members, outputs, width)), decays=True),
        ]
        self.biases = [
            Weight(rng.uniform(-1.5, 1.5, (members, width, 1))),
            Weight(np.zeros((members, width, 1))),
            Weight(np.zeros((members, outputs, 1))),
        ]
        self.weights = [self.log_gates, *self.layers, *self.biases]

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """(inputs, n) -> (members, outputs, n)"""
        self.gates = np.exp(3 * self.log_gates.value)
        first, second, last = (layer.value for layer in self.layers)
        self.inputs, self.sigmoids = [rows], []
        for matrix, bias in zip((first * self.gates, second), self.biases, strict=False):
            hidden, sigmoid = silu(matrix @ self.inputs[-1], bias.value)
            self.inputs.append(hidden)
            self.sigmoids.append(sigmoid)
        return last @ self.inputs[-1] + self.biases[-1].value

    def backward(self, slope: np.ndarray) -> None:
        """From the slope along the outputs of the last `forward`."""
        for depth in (2, 1, 0):
            layer, inputs = self.layers[depth], self.inputs[depth]
            np.matmul(slope, inputs.swapaxes(-1, -2), out=layer.slope)
            self.biases[depth].slope[..., 0] = row_sums(slope)
            if depth:
                slope = layer.value.swapaxes(1, 2) @ slope
                slope *= silu_slope(inputs, self.sigmoids[depth - 1])
        layer.slope *= self.gates
        self.log_gates.slope[:] = 3 * (layer.slope * layer.value).sum((0, 1))


def row_sums(values: np.ndarray) -> np.ndarray:
    """Over the last axis. A product is several times faster than `sum` there."""
    return values @ np.ones(values.shape[-1], values.dtype)


def sigmoid_of(values: np.ndarray) -> np.ndarray:
    return torch.from_numpy(values).sigmoid().numpy()  # one pass, where numpy needs four


def silu(sums: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrites `sums` with the activations. Also gives the sigmoids, for `silu_slope`."""
    sums += bias
    sigmoid = sigmoid_of(sums)
    sums *= sigmoid
    return sums, sigmoid


def silu_slope(hidden: np.ndarray, sigmoid: np.ndarray) -> np.ndarray:
    slope = 1 - sigmoid
    slope *= hidden
    slope += sigmoid
    return slope


def train(model: Climber, fold: Fold, schedule: Schedule, rng: np.random.Generator, rival: float) -> None:
    """Climbs with AdamW, and leaves the model with the running average of weights that validated best.

    It gives up once its mean log ratio, rising at its present pace, would end clearly below `rival`.
    """
    rows, readings = fold.train, []
    values, slopes = _flatten(model.weights)
    decay = np.concatenate([np.full(it.value.size, schedule.decay * it.decays, "f4") for it in model.weights])
    average, best, best_score, best_step = values.copy(), values.copy(), -math.inf, 0
    mean, square = np.zeros_like(values), np.zeros_like(values)
    batches = _batches(rows, schedule.batch, rng)
    steps = round(schedule.steps * np.clip(len(rows) / 7000, 0.25, 16) ** 0.5)
    every = int(np.clip(3 * len(rows) // schedule.batch, 10, steps // 12))

    def validate() -> float:
        current, values[:] = values.copy(), average
        score, log_ratios = model.judge(fold.validation[:1500])
        values[:] = current
        readings.append(float(np.maximum(log_ratios, -math.log(len(rows))).mean()))
        return score // _RESOLUTION if math.isfinite(score) else -math.inf

    def is_losing(step: int) -> bool:
        if step < _FAIR_TRIAL * steps or len(readings) < 3:
            return False
        pace = max(readings[-1] - readings[-3], 0) / (2 * every)
        return readings[-1] + pace * (steps - step) < rival - _CLEAR_LOSS

    with without_denormals(), np.errstate(all="ignore"):  # a fit that diverges just fails to validate
        for step in range(steps + 1):
            if step % every == 0 or step == steps:
                if (score := validate()) > best_score:
                    best, best_score, best_step = average.copy(), score, step
                if step == steps or step - best_step >= _PATIENCE * every or is_losing(step):
                    break
            model.find_slopes(next(batches))
            rate = schedule.rate * rate_share(step, steps, rise=20, hold=0.5, end=1.01)
            mean += (1 - _MEMORIES[0]) * (slopes - mean)
            square += (1 - _MEMORIES[1]) * (slopes * slopes - square)
            filled = [1 - memory ** (step + 1) for memory in _MEMORIES]
            values += rate * (mean / filled[0] / (np.sqrt(square / filled[1]) + 1e-8) - decay * values)
            average += max(0.02, 8 / (step + 9)) * (values - average)
    values[:] = best


def _flatten(weights: list[Weight]) -> tuple[np.ndarray, np.ndarray]:
    """Makes all values views of one vector, and all slopes of another, so that a step is a few operations."""
    values = np.concatenate([weight.value.ravel() for weight in weights])
    slopes, start = np.zeros_like(values), 0
    for weight in weights:
        shape, part = weight.value.shape, slice(start, start + weight.value.size)
        weight.value, weight.slope, start = (
            values[part].reshape(shape),
            slopes[part].reshape(shape),
            part.stop,
        )
    return values, slopes


def _batches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(rng.permutation(rows), max(1, len(rows) // size))
