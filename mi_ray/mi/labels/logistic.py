"""Multinomial logistic regression, with its penalty chosen on validation rows."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

CHUNK = 8192  # rows held in float64 at a time

# scikit-learn's C, from the strongest penalty to the weakest; each fit starts from the last.
INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True)
class PrincipalAxes:
    """Features turned onto their principal axes, with a last column of ones.

    Turning changes neither the model nor its penalty, but makes the curvature nearly diagonal, so that
    L-BFGS needs few steps.
    """

    rows: dict[str, Tensor]
    variances: Tensor

    @cached_property
    def by_variance(self) -> Tensor:
        """The axes' places, the largest variance first, without the column of ones."""
        return self.variances[:-1].argsort(descending=True)

    @classmethod
    def of(cls, splits: dict[str, Tensor]) -> "PrincipalAxes":
        train = splits["train"]
        mean = train.mean(0)
        if len(train) < train.shape[1]:
            _, singular, axes = torch.linalg.svd((train - mean).double(), full_matrices=False)
            variances, axes = singular.square() / len(train), axes.T
        else:
            scatter = sum(((part - mean).T @ (part - mean)).double() for part in train.split(CHUNK))
            variances, axes = torch.linalg.eigh(scatter / len(train))
        used = variances > 1e-9
        axes = axes[:, used].float()
        rows = {
            name: torch.nn.functional.pad((x - mean) @ axes, (0, 1), value=1.0) for name, x in splits.items()
        }
        return cls(rows, torch.nn.functional.pad(variances[used].float(), (0, 1), value=1.0))


@torch.no_grad()
def fit_logistic(axes: PrincipalAxes, targets: Tensor, start: Tensor, inverse_penalty: float) -> Tensor:
    """Weights (classes, axes) that minimise the summed log loss + ‖w‖² / 2C; the intercept is free."""
    rows, (classes, _) = axes.rows["train"], start.shape
    penalty = torch.full_like(axes.variances, 1 / (inverse_penalty * len(rows)))
    penalty[-1] = 0
    # The curvature that one class's weights meet, from the spread of the predictions at the start.
    chance = (start @ rows[:CHUNK].T).softmax(0)
    doubt = (chance * (1 - chance)).mean().clamp(min=1e-3 / classes)
    scale = (doubt * axes.variances + penalty).rsqrt()
    scaled = start / scale
    optimizer = torch.optim.LBFGS(
        [scaled], max_iter=60, history_size=8, tolerance_change=3e-5, line_search_fn="strong_wolfe"
    )

    def loss_and_gradient() -> Tensor:
        weights = scaled * scale
        loss, gradient = (penalty * weights.square()).sum() / 2, penalty * weights
        for part, wanted in zip(rows.split(CHUNK), targets.split(CHUNK), strict=True):
            log_chance = (weights @ part.T).log_softmax(0)  # classes first: fast for few classes too
            loss -= log_chance.gather(0, wanted[None]).sum() / len(rows)
            error = log_chance.clamp_(min=-30).exp_()  # the floor keeps slow denormal numbers out
            error.scatter_add_(0, wanted[None], error.new_full((1, len(wanted)), -1.0))
            gradient.addmm_(error, part, alpha=1 / len(rows))
        scaled.grad = gradient * scale
        return loss

    optimizer.step(loss_and_gradient)
    return scaled * scale


@dataclass(frozen=True)
class LogisticFit:
    inverse_penalty: float
    weights: Tensor
    score: tuple[float, float]  # on validation rows: the accuracy, and minus the log loss


def penalty_path(axes: PrincipalAxes, train: Tensor, val: Tensor, classes: int) -> list[LogisticFit]:
    weights, path = axes.variances.new_zeros(classes, len(axes.variances)), list[LogisticFit]()
    for inverse_penalty in INVERSE_PENALTIES:
        weights = fit_logistic(axes, train, weights, inverse_penalty)
        hits, loss = 0, 0.0
        for rows, wanted in zip(axes.rows["val"].split(CHUNK), val.split(CHUNK), strict=True):
            logits = rows @ weights.T
            hits += int((logits.argmax(1) == wanted).sum())
            loss += float(torch.nn.functional.cross_entropy(logits, wanted)) * (len(rows) / len(val))
        score = (hits / len(val), -loss)
        path.append(LogisticFit(inverse_penalty, weights, score))
        best = max(fit.score for fit in path)
        if score[0] < best[0] - 0.01 and score[1] < best[1]:
            break  # past the peak: weaker penalties only overfit more
    return path


def most_accurate(path: list[LogisticFit]) -> Tensor:
    """The weights with the best validation accuracy; of equals, those with the lowest log loss."""
    return max(path, key=lambda fit: fit.score).weights


def fit_on_validation(axes: PrincipalAxes, train: Tensor, val: Tensor, classes: int) -> Tensor:
    return most_accurate(penalty_path(axes, train, val, classes))
