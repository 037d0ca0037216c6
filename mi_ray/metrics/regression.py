"""Linear probes for labels that are no single class: a measurement, or several yes/no labels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mi_ray.errors import InputError
from mi_ray.intervals import error_of_mean, t_reach
from mi_ray.metrics.features import Features
from mi_ray.mi.labels.linear import ridge_weights
from mi_ray.mi.labels.logistic import INVERSE_PENALTIES, fit_logistic

RIDGE_ALPHAS = tuple(10.0**power for power in range(-3, 7))  # scikit-learn's alpha, on standardised features
JACKKNIFE_BLOCKS = 20


def r2(features: Features, task: str) -> dict[str, float]:
    """Ridge regression, with its penalty chosen on validation rows."""
    fold, values = features.reading.fold, features.labels[task]
    if min(values["train"].std(), values["test"].std()) == 0:
        raise InputError(f"{task!r} has one value in all training or all test rows. R² needs it to vary.")
    centre, spread, rows = values["train"].mean(), values["train"].std(), fold.axes.rows
    wanted = rows["train"].new_tensor((values["train"] - centre) / spread)

    def predicted(weights: Tensor, split: str) -> np.ndarray:
        return centre + spread * (rows[split] @ weights).double().cpu().numpy()

    def unexplained(weights: Tensor) -> float:
        return float(np.square(predicted(weights, "val") - values["val"]).mean())

    weights = min(
        (ridge_weights(fold, wanted, alpha / len(wanted)) for alpha in RIDGE_ALPHAS), key=unexplained
    )
    features.predictions[task] = predicted(weights, "test")
    errors = np.square(features.predictions[task] - values["test"])
    deviations = np.square(values["test"] - values["test"].mean())
    # The interval is on the logarithm of 1 − R², which is nearer to normal, and keeps R² below 1.
    ratio = float(errors.mean() / deviations.mean())
    error, units = error_of_mean(
        errors / max(errors.mean(), 1e-300) - deviations / deviations.mean(), features.groups_in("test")
    )
    factor = float(np.exp(np.minimum(t_reach(error, units), 50)))  # NaN for a single group
    on_validation = 1 - unexplained(weights) / values["val"].var() if values["val"].var() else np.nan
    return {
        "r2": 1 - ratio,
        "r2_low": 1 - ratio * factor,
        "r2_high": 1 - ratio / factor,
        "val_r2": float(on_validation),
    }


def average_precision(scores: np.ndarray, answers: np.ndarray) -> float:
    """The mean over the labels (columns) that some row has. Equal scores share the precision after them."""
    precisions = []
    for score, answer in zip(scores.T, answers.T == 1, strict=True):
        if answer.any():
            ranked, found = np.sort(-score), np.sort(-score[answer])
            precisions.append(
                (found.searchsorted(found, "right") / ranked.searchsorted(found, "right")).mean()
            )
    return float(np.mean(precisions)) if precisions else np.nan


def _jackknife_reach(statistic: Callable[[np.ndarray], float], units: np.ndarray) -> float:
    block = np.random.default_rng(0).permutation(units.max() + 1)[units] % JACKKNIFE_BLOCKS
    if block.max() == 0:
        return np.nan
    without = np.array([statistic(block != left_out) for left_out in np.unique(block)])
    return t_reach(float(np.sqrt((len(without) - 1) * np.nanvar(without))), len(without))


def mean_average_precision(features: Features, task: str) -> dict[str, float]:
    """One logistic regression for each label, with one penalty for all, chosen on validation rows."""
    axes, answers = features.reading.fold.axes, features.labels[task]
    if not (present := answers["test"].any(0)).any():
        raise InputError(f"No test row has any of the labels of {task!r}. Add rows.")
    if not present.all():
        features.warnings.append(
            f"No test row has {(~present).sum()} of the labels of {task!r}; the mean leaves them out."
        )
    wanted = torch.from_numpy(answers["train"].T.astype(np.int64)).to(axes.variances.device)
    fits, path = axes.variances.new_zeros(len(wanted), 2, len(axes.variances)), []
    for inverse_penalty in INVERSE_PENALTIES:
        # Two classes, each with weights of its own, are scikit-learn's binary model at twice the C.
        fits = torch.stack(
            [fit_logistic(axes, *pair, inverse_penalty / 2) for pair in zip(wanted, fits, strict=True)]
        )
        weights = (fits[:, 1] - fits[:, 0]).T
        logits = axes.rows["val"] @ weights
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(answers["val"]))
        path.append(
            (np.nan_to_num(average_precision(logits.cpu().numpy(), answers["val"])), -float(loss), weights)
        )
    on_validation, _, weights = max(path, key=lambda fit: fit[:2])
    scores = features.predictions[task] = (axes.rows["test"] @ weights).cpu().numpy()
    units = (
        np.arange(len(scores))
        if features.groups is None
        else np.unique(features.groups["test"], return_inverse=True)[1]
    )
    value = average_precision(scores, answers["test"])
    reach = _jackknife_reach(lambda kept: average_precision(scores[kept], answers["test"][kept]), units)
    return {
        "mean_average_precision": value,
        "mean_average_precision_low": float(np.fmax(value - reach, 0)),
        "mean_average_precision_high": float(np.fmin(value + reach, 1)),
        "val_mean_average_precision": float(on_validation),
    }
