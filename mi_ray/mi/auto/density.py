"""The critic log q(y | x) − log q(y), from two neural densities fitted by maximum likelihood.

Likelihood keeps teaching at many bits, where a batch of negatives is too easy to tell apart, and a mixture
for each column follows noise of any shape: sharp edges, heavy tails, several modes, a changing width.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.mi.auto.critic import LIMIT, RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.network import Networks, Schedule, train

MAX_TARGETS = 32
_SCHEDULE = Schedule(batch=400, steps=500, rate=0.012, decay=0.1)
_K = 3  # components for each real column, each of the form exp(−|distance|^power)
_PER_COLUMN = 2 + 3 * _K


@dataclass(frozen=True)
class Targets:
    reals: np.ndarray  # (N, q)
    classes: list[np.ndarray]  # (N,) for each discrete column


class _Tables:
    """The rows, which copies of a model share. Real targets are whitened twice: given x, and alone."""

    def __init__(self, x: np.ndarray, targets: Targets, linear: np.ndarray, train: np.ndarray) -> None:
        y = targets.reals.astype(float)
        linear = np.column_stack([linear, np.ones(len(y))])
        fitted = linear @ np.linalg.lstsq(linear[train], y[train], rcond=1e-8)[0]
        given, alone = _symmetric_whitener((y - fitted)[train]), _symmetric_whitener(y[train])
        self.offset = float(np.linalg.slogdet(given)[1] - np.linalg.slogdet(alone)[1])
        self.x, self.y, self.fitted, self.y_alone = (
            torch.tensor(table, dtype=torch.float32) for table in (x, y @ given, fitted @ given, y @ alone)
        )
        self.sizes = [int(codes.max()) + 1 for codes in targets.classes]
        starts = np.cumsum([0, *self.sizes])[:-1]
        self.classes = torch.tensor(np.array(targets.classes, np.int64).reshape(-1, len(y)).T + starts)
        self.owner = torch.tensor(np.repeat(np.arange(len(self.sizes)), self.sizes))  # (levels,)
        self.counts = torch.bincount(self.classes[train].flatten(), minlength=sum(self.sizes)) + 0.5

    def __deepcopy__(self, memo: dict) -> "_Tables":
        return self


def _symmetric_whitener(rows: np.ndarray) -> np.ndarray:
    """Of all whitening maps, the one that turns the axes least."""
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    return directions / np.sqrt(np.maximum(variances, 1e-8)) @ directions.T


class _Densities(nn.Module):
    def __init__(self, tables: _Tables, gates: np.ndarray) -> None:
        super().__init__()
        self.tables = tables
        self.q, levels = tables.y.shape[1], sum(tables.sizes)
        outputs = self.q * _PER_COLUMN + levels
        self.given = Networks(gates, 1, 64, outputs)
        self.direct = nn.Parameter(torch.zeros(len(gates) if levels else 0, levels))  # x to class logits
        self.turn = nn.Parameter(torch.zeros(self.q, self.q))  # towards axes with independent noise
        # q(y) is autoregressive: masks let a column's density see only the columns before it.
        order_in = torch.cat([torch.arange(self.q) + len(tables.sizes), tables.owner])
        order_out = torch.cat([order_in[: self.q].repeat(_PER_COLUMN), tables.owner])
        order_hidden = torch.arange(64) % max(1, self.q + len(tables.sizes) - 1)
        self.masks = order_in <= order_hidden[:, None], order_hidden < order_out[:, None]
        self.hidden, self.alone = nn.Linear(len(order_in), 64), nn.Linear(64, outputs, bias=False)
        nn.init.zeros_(self.alone.weight)
        shape = torch.zeros(2, 1, 3, _K, self.q)  # (given or alone, rows, weight/centre/log width, K, q)
        shape[:, :, 1], shape[:, :, 2] = torch.linspace(-0.6, 0.6, _K)[:, None], 0.2
        self.shape = nn.Parameter(shape)
        self.bluntness = nn.Parameter(torch.zeros(2, 1, _K, self.q))

    def powers(self) -> Tensor:
        """(2, 1, K, q), from 1/2 to 32: 1 is Laplace, 2 (the start) Gaussian, and a high power uniform."""
        return 2 * (4 * self.bluntness).clamp(-1.4, 2.8).exp()

    def heads(self, output: Tensor, shape: Tensor, powers: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Log peak heights, centres and 1/widths (…, K, q); log class probabilities (…, levels)."""
        reals, logits = output.split([self.q * _PER_COLUMN, len(self.tables.owner)], -1)
        shift, stretch, change = reals.unflatten(-1, (_PER_COLUMN, self.q)).split([1, 1, 3 * _K], -2)
        # Place and width follow x freely; the shape is mostly shared between rows.
        weights, centres, log_widths = (shape + 0.3 * change.unflatten(-2, (3, _K))).unbind(-3)
        log_widths = (log_widths + stretch).clamp(-6, 6)
        if self.tables.sizes:
            logits = logits + self.tables.counts.log()
            logits = torch.cat([part.log_softmax(-1) for part in logits.split(self.tables.sizes, -1)], -1)
        centres = shift + centres * stretch.clamp(-6, 6).exp()
        heights = weights - _log_sum_exp(weights)[..., None, :] - log_widths - (1 + 1 / powers).lgamma()
        return heights, centres, (-log_widths).exp(), logits

    def given_x(self, rows: np.ndarray) -> Tensor:
        x = self.tables.x[rows]
        output = self.given(x)[0]
        if not self.tables.sizes:
            return output
        return output + nn.functional.pad(3 * x @ self.direct, (self.q * _PER_COLUMN, 0))

    def matrix(self) -> Tensor:
        return torch.eye(self.q) + 0.5 * self.turn

    def log_densities(self, rows: np.ndarray) -> Tensor:
        """(2, n): log q(y | x) and log q(y), computed side by side."""
        tables, matrix, powers = self.tables, self.matrix(), self.powers()
        y, classes = tables.y_alone[rows], tables.classes[rows]
        one_hot = torch.zeros(len(rows), len(tables.owner)).scatter_(1, classes, 1.0)
        hidden = nn.functional.linear(
            torch.cat([y, one_hot], 1), self.hidden.weight * self.masks[0], self.hidden.bias
        )
        alone = nn.functional.silu(hidden) @ (self.alone.weight * self.masks[1]).T
        heights, centres, sharpness, logits = self.heads(
            torch.stack([self.given_x(rows), alone]), self.shape, powers
        )
        values = torch.stack([(tables.y[rows] - tables.fitted[rows]) @ matrix, y])[:, :, None]
        total = _log_sum_exp(heights - _cost((values - centres) * sharpness, powers)).sum(-1)
        total = total + (logits * one_hot).sum(-1)
        return total + torch.tensor([[1.0], [0.0]]) * (matrix.slogdet()[1] + tables.offset)

    def objective(self, rows: np.ndarray) -> Tensor:
        densities = self.log_densities(rows)
        # Far outliers count by their logarithm, so that one row cannot wreck a step or a validation.
        floor = densities.detach().median(1, keepdim=True).values - 10 - self.q
        return (densities.maximum(floor) - (floor - densities).relu().log1p()).mean(1).sum()

    def left(self, rows: np.ndarray) -> Tensor:
        heights, centres, sharpness, logits = self.heads(self.given_x(rows), self.shape[0], self.powers()[0])
        centres = centres + (self.tables.fitted[rows] @ self.matrix())[:, None]
        return torch.cat([torch.stack([heights, centres, sharpness], 1).flatten(1), logits], 1)

    def right(self, rows: np.ndarray) -> Tensor:
        baseline = self.matrix().slogdet()[1] + self.tables.offset - self.log_densities(rows)[1]
        return torch.cat(
            [baseline[:, None], self.tables.y[rows] @ self.matrix(), self.tables.classes[rows]], 1
        )

    def pair(self, left: Tensor, right: Tensor) -> Tensor:
        shapes, logits = left.split([3 * _K * self.q, len(self.tables.owner)], 1)
        heights, centres, sharpness = shapes.unflatten(1, (3, _K, self.q)).permute(1, 3, 2, 0)[..., None]
        baseline, y, classes = right.T.contiguous().split([1, self.q, len(self.tables.sizes)])
        scores, powers = baseline.repeat(len(left), 1), self.powers()[0, 0]
        for column in range(self.q):
            total = torch.zeros_like(scores)
            for k in range(_K):
                cost = _cost((y[column] - centres[column, k]).mul_(sharpness[column, k]), powers[k, column])
                total += cost.neg_().add_(heights[column, k]).clamp_(min=-LIMIT).exp_()
            scores += total.log_()
        for codes in classes.long():
            scores += logits[:, codes]
        return scores


def _cost(distances: Tensor, powers: Tensor) -> Tensor:
    """|distance|^power, which turns linear in its logarithm past e³: no gradient explodes at a sharp edge."""
    logs = (distances.abs() + 1e-4).log() * powers
    capped = logs.clamp(-30, 3)
    return capped.exp() * (1 + (logs - 3).relu())


def _log_sum_exp(terms: Tensor) -> Tensor:
    """Over the components. Several times faster than torch's own on so short an axis."""
    top = terms.detach().amax(-2, keepdim=True)
    return (terms - top).clamp(min=-LIMIT).exp().sum(-2).log() + top.squeeze(-2)


def density_critic(
    fold: Fold, x: tuple[np.ndarray, np.ndarray], linear: np.ndarray, targets: Targets
) -> RatioCritic:
    """`x` is features (N, F) with their gates (F,); the mean starts as a regression on `linear` (N, k)."""
    model = _Densities(_Tables(x[0], targets, linear, fold.train), x[1])
    best = train(model, _Densities.objective, fold.train, fold.validation, _SCHEDULE)
    return RatioCritic(best.left, best.right, best.pair)
