"""Weighs readers against each other, and calibrates them, on rows that none was fitted on."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

LOWEST_SCORE = -40.0  # below a row's best; a Gaussian's tail would otherwise outvote every other reader
SHARPNESS = (0.03, 0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 3.0)
NEWTON_STEPS = 8
MOST_DOUBT = 0.05
# These two are in nats, summed over independent items.
WEIGHT_PENALTY = 0.2  # without it, separable classes would drive the weights up for ever
NATS_A_WEIGHT = 0.7  # a fitted weight gains 0.5 by chance, and so does choosing each reader's settings


def tamed(scores: Tensor) -> Tensor:
    scores = scores.nan_to_num(0.0)
    return (scores - scores.amax(-1, keepdim=True)).clamp_(min=LOWEST_SCORE)


def log_ratios(scores: Tensor, shares: Tensor, doubt: float) -> Tensor:
    """log q(c | row) / share of c, with `doubt` of the shares mixed in: one confident mistake costs little."""
    normalised = scores - (scores + shares.log()).logsumexp(-1, keepdim=True)
    return torch.logaddexp(normalised + math.log1p(-doubt), normalised.new_tensor(math.log(doubt)))


@dataclass(frozen=True)
class Judge:
    """Scores readers by their nats on validation rows."""

    labels: Tensor
    shares: Tensor  # of the classes, among these rows
    units: float  # independent items among them

    @classmethod
    def of(cls, labels: Tensor, classes: int, units: float) -> "Judge":
        return cls(labels, labels.bincount(minlength=classes) / len(labels), units)

    @property
    def doubt(self) -> float:
        """About the rate of confident mistakes that so many items could hide."""
        return min(1 / (self.units + 2), MOST_DOUBT)

    def each(self, scores: Tensor) -> Tensor:
        own = scores.gather(1, self.labels[:, None])[:, 0] - (scores + self.shares.log()).logsumexp(1)
        return torch.logaddexp(own + math.log1p(-self.doubt), own.new_tensor(math.log(self.doubt)))

    def nats(self, scores: Tensor) -> Tensor:
        return self.each(scores).mean()

    def error_of_gap(self, first: Tensor, second: Tensor) -> float:
        return float((self.each(first) - self.each(second)).std(correction=0)) / math.sqrt(self.units)

    def roughly_calibrated(self, scores: Tensor) -> tuple[float, float]:
        """The best nats over a few multiples of the scores, and that multiple. It climbs from 1."""
        place = SHARPNESS.index(1.0)
        best = float(self.nats(scores))
        for step in (-1, 1):
            while (
                0 <= place + step < len(SHARPNESS)
                and (nats := float(self.nats(SHARPNESS[place + step] * scores))) > best
            ):
                best, place = nats, place + step
        return best, SHARPNESS[place]

    def _newton(self, stacked: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The best weights on `stacked` (readers, rows, classes) from a start, and the curvature there."""
        own, ridge = stacked[:, torch.arange(len(self.labels)), self.labels], WEIGHT_PENALTY / self.units

        def value(weights: Tensor) -> float:
            return float(self.nats(torch.tensordot(weights, stacked, 1)) - ridge * weights.square().sum() / 2)

        best = value(weights)
        for _ in range(NEWTON_STEPS):
            chance = (torch.tensordot(weights, stacked, 1) + self.shares.log()).softmax(1)
            ratio = chance.gather(1, self.labels[:, None])[:, 0] / self.shares[self.labels]
            trust = ratio / (ratio + self.doubt) / len(ratio)  # a row that only the doubt explains has no say
            expected = (stacked * chance).sum(2)
            spread = ((stacked - expected[..., None]) * (chance * trust[:, None]).sqrt()).flatten(1)
            curvature = spread @ spread.T
            curvature.diagonal().mul_(1 + 1e-4).add_(ridge)
            step = torch.linalg.solve(curvature, (own - expected) @ trust - ridge * weights)
            tries = ((value(moved := weights + step * share), moved) for share in (1, 0.4, 0.1))
            before, (best, weights) = best, next((one for one in tries if one[0] > best), (best, weights))
            if best - before < 1e-4:
                break
        return weights, curvature

    def pooled(self, scores: dict[str, Tensor]) -> tuple[dict[str, float], float]:
        """Weights on the readers' log ratios, and their nats less what so many weights would gain by chance.

        The reader that adds least is dropped, until each that is left earns its weight.
        """
        names, stacked = list(scores), torch.stack(list(scores.values()))
        nats, sharpness = stacked.new_tensor([self.roughly_calibrated(one) for one in stacked]).T
        weights = sharpness * (30 * nats).softmax(0)
        while True:
            weights, curvature = self._newton(stacked, weights)
            earned = self.units * weights * weights.abs() / (2 * curvature.inverse().diagonal())
            if len(names) == 1 or earned.min() > NATS_A_WEIGHT:
                break
            del names[least := int(earned.argmin())]
            kept = torch.arange(len(weights), device=weights.device) != least
            stacked, weights = stacked[kept], weights[kept].clamp(min=0)
        gain = float(self.nats(torch.tensordot(weights.clamp(min=0), stacked, 1)))
        return dict(zip(names, weights.tolist(), strict=True)), gain - NATS_A_WEIGHT * (
            2 + len(names)
        ) / self.units
