"""The critic log q(y | x) − log q(y), from two neural densities fitted by maximum likelihood.

Likelihood keeps teaching at many bits, where a batch of negatives is too easy to tell apart, and a mixture
for each column follows noise of any shape: sharp edges, heavy tails, several modes, a changing width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import digamma, gammaln
from torch import Tensor

from mi_ray.mi.auto.climbing import Schedule, StackedNetworks, Weight, row_sums, silu, silu_slope, train
from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold

MAX_TARGETS = 32
_SCHEDULE = Schedule(batch=400, steps=500, rate=0.012, decay=0.1)
_K = 3  # components for each real column, each of the form exp(−|distance|^power)
_PER_COLUMN = 2 + 3 * _K
_WIDTH = 64
_REACH = 6  # of a log width
_BLUNTNESS = -1.4, 2.8  # powers from 1/2 to 32
_FAR = 3  # the log cost beyond which it grows only with its logarithm: no slope explodes at a sharp edge


@dataclass(frozen=True)
class Targets:
    reals: np.ndarray  # (N, q)
    classes: list[np.ndarray]  # (N,) for each discrete column


class _Tables:
    """The rows, with real targets whitened twice: given x, and alone."""

    def __init__(self, x: np.ndarray, targets: Targets, linear: np.ndarray, train: np.ndarray) -> None:
        y = targets.reals.astype(float)
        linear = np.column_stack([linear, np.ones(len(y))])
        fitted = linear @ np.linalg.lstsq(linear[train], y[train], rcond=1e-8)[0]
        given, alone = _symmetric_whitener((y - fitted)[train]), _symmetric_whitener(y[train])
        self.offset = float(np.linalg.slogdet(given)[1] - np.linalg.slogdet(alone)[1])
        self.x, self.y, self.fitted, self.y_alone = (
            np.ascontiguousarray(table, np.float32) for table in (x, y @ given, fitted @ given, y @ alone)
        )
        sizes = np.array([codes.max() + 1 for codes in targets.classes], int)
        starts = np.cumsum(sizes) - sizes
        self.spans = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
        self.classes = np.array(targets.classes, np.int64).reshape(-1, len(y)).T + starts
        self.owner = np.repeat(np.arange(len(sizes)), sizes)  # (levels,)
        counts = np.bincount(self.classes[train].ravel(), minlength=sizes.sum()) + 0.5
        self.log_counts = np.log(counts, dtype=np.float32)[:, None]


def _symmetric_whitener(rows: np.ndarray) -> np.ndarray:
    """Of all whitening maps, the one that turns the axes least."""
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    return directions / np.sqrt(np.maximum(variances, 1e-8)) @ directions.T


class _Heads:
    """The densities that outputs (2, q · per column + levels, n) describe: given x, and alone."""

    def __init__(self, output: np.ndarray, shape: np.ndarray, bluntness: np.ndarray, tables: _Tables) -> None:
        q, n = shape.shape[-2], output.shape[-1]
        reals = output[:, : q * _PER_COLUMN].reshape(2, _PER_COLUMN, q, n)
        shift, self.stretch = reals[:, :1], reals[:, 1:2]
        # Place and width follow x freely; the shape is mostly shared between rows.
        weights, self.places, log_widths = (0.3 * reals[:, 2:].reshape(2, 3, _K, q, n) + shape).swapaxes(0, 1)
        self.log_widths = (log_widths + self.stretch).clip(-_REACH, _REACH)  # (2, K, q, n), as most here
        self.scale = np.exp(self.stretch.clip(-_REACH, _REACH))
        self.centres, self.sharpness = shift + self.places * self.scale, np.exp(-self.log_widths)
        self.powers = 2 * np.exp((4 * bluntness).clip(*_BLUNTNESS))  # 1 is Laplace, 2 Gaussian, 32 uniform
        self.shares, total = _softmax(weights)
        self.heights = weights - total - self.log_widths - gammaln(1 + 1 / self.powers)  # of the log peaks
        self.log_chances = output[:, q * _PER_COLUMN :] + tables.log_counts  # (2, levels, n)
        for span in tables.spans:
            self.log_chances[:, span] -= _softmax(self.log_chances[:, span])[1]

    def log_densities(self, values: np.ndarray, one_hot: np.ndarray) -> np.ndarray:
        """(2, n), from real values (2, q, n) and classes (levels, n)."""
        self.one_hot, self.distances = one_hot, (values[:, None] - self.centres) * self.sharpness
        self.sizes = np.abs(self.distances) + 1e-4
        self.log_costs = np.log(self.sizes) * self.powers
        self.capped = np.exp(self.log_costs.clip(-30, _FAR))
        costs = self.capped * np.maximum(self.log_costs - (_FAR - 1), 1)
        self.posteriors, totals = _softmax(self.heights - costs)
        return totals.sum((1, 2)) + (self.log_chances * one_hot).sum(1)

    def slopes(self, by_row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Along the output, the log powers and the values, from those along the last `log_densities`."""
        (_, _, q, n), by_density = self.heights.shape, by_row[:, None, None]
        by_height = self.posteriors * by_density
        against_log_cost = by_height * self.capped
        by_log_power = (
            by_height * (digamma(1 + 1 / self.powers) / self.powers) - against_log_cost * self.log_costs
        )
        against_distance = against_log_cost * self.powers / np.copysign(self.sizes, self.distances)
        by_centre = against_distance * self.sharpness
        by_width = (against_distance * self.distances - by_height) * (np.abs(self.log_widths) < _REACH)
        by_place, by_shift = by_centre * self.scale, by_centre.sum(1, keepdims=True)
        by_scale = (by_place * self.places).sum(1, keepdims=True) * (np.abs(self.stretch) < _REACH)
        by_weight = by_height - by_density * self.shares
        parts = [by_shift, by_width.sum(1, keepdims=True) + by_scale, by_weight, by_place, by_width]
        reals = np.concatenate(parts, 1)
        reals[:, 2:] *= 0.3
        logits = (self.one_hot - np.exp(self.log_chances)) * by_row[:, None]
        output = np.concatenate([reals.reshape(2, q * _PER_COLUMN, n), logits], 1)
        return output, row_sums(by_log_power)[..., None], -by_shift[:, 0]


def _softmax(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the second axis: the shares, and the log of the sum."""
    top = terms.max(1, keepdims=True)
    shares = np.exp(np.maximum(terms - top, -40))
    total = shares.sum(1, keepdims=True)
    shares /= total
    return shares, np.log(total) + top


class _Densities:
    def __init__(self, tables: _Tables, gates: np.ndarray, rng: np.random.Generator) -> None:
        self.tables, self.q = tables, tables.y.shape[1]
        levels, discrete = len(tables.owner), len(tables.spans)
        outputs = self.q * _PER_COLUMN + levels
        self.given = StackedNetworks(gates, 1, _WIDTH, outputs, rng)
        self.direct = Weight(np.zeros((levels, len(gates))))  # x to class logits
        self.turn = Weight(np.zeros((self.q, self.q)))  # towards axes with independent noise
        # q(y) is autoregressive: masks let a column's density see only the columns before it.
        order_in = np.concatenate([np.arange(self.q) + discrete, tables.owner])
        order_out = np.concatenate([np.tile(order_in[: self.q], _PER_COLUMN), tables.owner])
        order_hidden = np.arange(_WIDTH) % max(1, self.q + discrete - 1)
        self.masks = order_in <= order_hidden[:, None], order_hidden < order_out[:, None]
        self.hidden = Weight(rng.uniform(-1, 1, (_WIDTH, len(order_in))) / len(order_in) ** 0.5)
        self.bias = Weight(rng.uniform(-1, 1, (_WIDTH, 1)) / len(order_in) ** 0.5)
        self.alone = Weight(np.zeros((outputs, _WIDTH)))
        shape = np.zeros((2, 3, _K, self.q, 1))  # (given or alone, weight/centre/log width, K, q, rows)
        shape[:, 1], shape[:, 2] = np.linspace(-0.6, 0.6, _K)[:, None, None], 0.2
        self.shape, self.bluntness = Weight(shape), Weight(np.zeros((2, _K, self.q, 1)))
        self.weights = [
            self.direct,
            self.turn,
            self.hidden,
            self.bias,
            self.alone,
            self.shape,
            self.bluntness,
        ]
        self.weights += self.given.weights

    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        """(2, n): log q(y | x) and log q(y), computed side by side. Keeps what the slopes need."""
        tables, self.matrix = self.tables, np.eye(self.q, dtype=np.float32) + 0.5 * self.turn.value
        self.x, self.residuals = tables.x[rows], (tables.y[rows] - tables.fitted[rows]).T
        self.inputs = np.zeros((self.q + len(tables.owner), len(rows)), np.float32)
        y, one_hot = self.inputs[: self.q], self.inputs[self.q :]
        y[:], one_hot[tables.classes[rows].T, np.arange(len(rows))] = tables.y_alone[rows].T, 1
        self.units = silu((self.hidden.value * self.masks[0]) @ self.inputs, self.bias.value)
        output = np.stack(
            [self.given.forward(self.x.T)[0], (self.alone.value * self.masks[1]) @ self.units[0]]
        )
        output[0, self.q * _PER_COLUMN :] += 3 * self.direct.value @ self.x.T
        self.heads = _Heads(output, self.shape.value, self.bluntness.value, tables)
        densities = self.heads.log_densities(np.stack([self.matrix.T @ self.residuals, y]), one_hot)
        self.log_volume = float(np.linalg.slogdet(self.matrix)[1]) + tables.offset
        densities[0] += self.log_volume
        return densities

    def _shortfalls(self, densities: np.ndarray) -> np.ndarray:
        """Far outliers count by their logarithm, so that one row cannot wreck a step or a validation."""
        medians = np.sort(densities)[:, densities.shape[1] // 2, None]
        return np.maximum(medians - (10 + self.q) - densities, 0)

    def judge(self, rows: np.ndarray) -> tuple[float, np.ndarray]:
        densities = self.log_densities(rows)
        shortfalls = self._shortfalls(densities)
        return float((densities + shortfalls - np.log1p(shortfalls)).mean(1).sum()), densities[0] - densities[
            1
        ]

    def find_slopes(self, rows: np.ndarray) -> None:
        by_row, reals = 1 / len(rows) / (1 + self._shortfalls(self.log_densities(rows))), self.q * _PER_COLUMN
        output, log_powers, values = self.heads.slopes(by_row)
        self.given.backward(output[:1])
        self.direct.slope[:] = 3 * output[0, reals:] @ self.x
        self.alone.slope[:] = (output[1] @ self.units[0].T) * self.masks[1]
        units = ((self.alone.value * self.masks[1]).T @ output[1]) * silu_slope(*self.units)
        self.hidden.slope[:], self.bias.slope[:, 0] = (units @ self.inputs.T) * self.masks[0], row_sums(units)
        self.shape.slope[:] = row_sums(output[:, 2 * self.q : reals]).reshape(self.shape.value.shape) / 0.3
        bluntness = 4 * self.bluntness.value
        self.bluntness.slope[:] = 4 * log_powers * (bluntness == bluntness.clip(*_BLUNTNESS))
        self.turn.slope[:] = (
            self.residuals @ values[0].T + by_row[0].sum() * np.linalg.inv(self.matrix).T
        ) / 2

    def left(self, rows: np.ndarray) -> Tensor:
        self.log_densities(rows)
        heads = self.heads
        centres = heads.centres[0] + (self.tables.fitted[rows] @ self.matrix).T
        shapes = np.stack([heads.heights[0], -centres * heads.sharpness[0], heads.sharpness[0]])
        return torch.from_numpy(np.vstack([shapes.reshape(-1, len(rows)), heads.log_chances[0]]).T.copy())

    def right(self, rows: np.ndarray) -> Tensor:
        baseline = -self.log_densities(rows)[1] + self.log_volume
        parts = [baseline, self.tables.y[rows] @ self.matrix, self.tables.classes[rows]]
        return torch.from_numpy(np.column_stack(parts)).float()

    def pair(self, left: Tensor, right: Tensor) -> Tensor:
        """In place, as this runs on millions of pairs. A far cost is simply capped."""
        shapes, logits = left.split([3 * _K * self.q, len(self.tables.owner)], 1)
        heights, offsets, sharpness = shapes.unflatten(1, (3, _K, self.q)).permute(1, 3, 2, 0)[..., None]
        baseline, y, classes = right.T.contiguous().split([1, self.q, len(self.tables.spans)])
        scores, powers = baseline.repeat(len(left), 1), self.heads.powers[0, ..., 0].T.tolist()
        total, term = torch.empty(2, *scores.shape)
        for column in range(self.q):
            total.zero_()
            for k in range(_K):
                torch.addcmul(offsets[column, k], sharpness[column, k], y[column], out=term)
                term.abs_().log_().mul_(powers[column][k]).clamp_(-30, _FAR + 0.5).exp_()
                total += torch.sub(heights[column, k], term, out=term).exp_()
            scores += total.log_()
        for codes in classes.long():
            scores += logits[:, codes]
        return scores


def density_critic(
    fold: Fold, x: tuple[np.ndarray, np.ndarray], linear: np.ndarray, targets: Targets, rival: float = 0
) -> RatioCritic:
    """`x` is features (N, F) with their gates (F,); the mean starts as a regression on `linear` (N, k)."""
    rng = np.random.default_rng(fold.seed)
    model = _Densities(_Tables(x[0], targets, linear, fold.train), x[1], rng)
    train(model, fold, _SCHEDULE, rng, rival)
    return RatioCritic(model.left, model.right, model.pair)
