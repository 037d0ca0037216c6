"""Linear probes on standardised features."""

import numpy as np
import torch
from torch import Tensor

from mi_ray.intervals import share_interval
from mi_ray.metrics.features import Features
from mi_ray.mi.labels.accuracy import accuracies
from mi_ray.mi.labels.linear import probe_path
from mi_ray.mi.labels.logistic import CHUNK, PrincipalAxes, fit_logistic, most_accurate

LOW_SHOT_DRAWS = 5


def fitted_probe(features: Features, task: str) -> tuple[PrincipalAxes, Tensor]:
    fold = features.reading.fold
    return fold.axes, most_accurate(fold.shared(probe_path, task))


def _hits(rows: Tensor, weights: Tensor, targets: Tensor) -> Tensor:
    return torch.cat([(part @ weights.T).argmax(1) for part in rows.split(CHUNK)]) == targets


def probe_accuracy(features: Features, task: str) -> dict[str, float]:
    axes, weights = fitted_probe(features, task)
    hits, on_validation = (
        _hits(axes.rows[split], weights, features.targets(task, split)).cpu().numpy()
        for split in ("test", "val")
    )
    features.correct[task] = hits
    scores = accuracies(hits, features.labels[task]["test"])
    low, high = share_interval(hits, features.groups_in("test"))
    return {
        "accuracy": scores["accuracy"],
        "accuracy_low": low,
        "accuracy_high": high,
        "balanced_accuracy": scores["balanced_accuracy"],
        "val_accuracy": float(on_validation.mean()),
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
