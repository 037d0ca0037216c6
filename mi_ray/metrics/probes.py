"""Linear probes: multinomial logistic regression on standardised features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mi_ray.metrics.features import CHUNK, Features, wilson

# scikit-learn's C, from the strongest penalty to the weakest; each fit starts from the last.
INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)
LOW_SHOT_DRAWS = 5


@dataclass(frozen=True)
class PrincipalAxes:
    """Features turned onto their principal axes, with a last column of ones.

    Turning changes neither the model nor its penalty, but makes the curvature nearly diagonal, so that
    L-BFGS needs few steps.
    """

    rows: dict[str, Tensor]
    variances: Tensor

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


def _axes(features: Features) -> PrincipalAxes:
    return PrincipalAxes.of(features.standard)


def _hits(rows: Tensor, weights: Tensor, targets: Tensor) -> Tensor:
    return torch.cat([(part @ weights.T).argmax(1) for part in rows.split(CHUNK)]) == targets


def probe_accuracy(features: Features, task: str) -> dict[str, float]:
    """The penalty is chosen by validation accuracy; of equals, the one with the lowest log loss."""
    axes: PrincipalAxes = features.shared(_axes)
    train, val, test = (features.targets(task, split) for split in ("train", "val", "test"))
    weights = axes.variances.new_zeros(features.n_classes(task), len(axes.variances))
    best, best_weights = (-1.0, 0.0), weights
    for inverse_penalty in INVERSE_PENALTIES:
        weights = fit_logistic(axes, train, weights, inverse_penalty)
        logits = axes.rows["val"] @ weights.T
        loss = float(torch.nn.functional.cross_entropy(logits, val))
        score = (float((logits.argmax(1) == val).double().mean()), -loss)
        if score > best:
            best, best_weights = score, weights
        elif score[0] < best[0] - 0.01 and score[1] < best[1]:
            break  # past the peak: weaker penalties only overfit more
    hits = _hits(axes.rows["test"], best_weights, test).cpu().numpy()
    features.correct[task] = hits
    labels = features.labels[task]["test"]
    present = np.bincount(labels) > 0
    low, high = wilson(float(hits.mean()), len(hits))
    return {
        "accuracy": float(hits.mean()),
        "accuracy_low": low,
        "accuracy_high": high,
        "balanced_accuracy": float(
            (np.bincount(labels, hits)[present] / np.bincount(labels)[present]).mean()
        ),
        "val_accuracy": best[0],
    }


def low_shot_accuracy(features: Features, task: str) -> dict[str, float]:
    """The mean over a few draws of `measure.shots` labelled images per class, with C = 1."""
    labels, rng = features.labels[task]["train"], np.random.default_rng(features.seed)
    counts = np.bincount(labels)
    place_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    train, test = features.standard["train"], features.standard["test"]
    shares = []
    for _ in range(LOW_SHOT_DRAWS):
        chosen = np.lexsort((rng.random(len(labels)), labels))[place_in_class < features.config.shots]
        axes = PrincipalAxes.of({"train": train[chosen], "test": test})
        start = train.new_zeros(features.n_classes(task), len(axes.variances))
        weights = fit_logistic(axes, features.targets(task, "train")[chosen], start, 1.0)
        shares.append(
            float(_hits(axes.rows["test"], weights, features.targets(task, "test")).double().mean())
        )
    return {"low_shot_accuracy": float(np.mean(shares))}
