"""Same-class MI of any features: the MI between two different items of one class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.measures import CriticConfig
from mi_ray.config.resolve import resolve_config
from mi_ray.data.imageset import SPLITS
from mi_ray.data.splits import stratified_split
from mi_ray.errors import InputError
from mi_ray.metrics.features import Features, standardiser
from mi_ray.metrics.probes import fitted_probe
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.paired import SHARPNESS, Critic, paired_mi
from mi_ray.mi.pairs import ClassPairs
from mi_ray.mi.prepare import rows_without_copies
from mi_ray.mi.result import MIEstimate
from mi_ray.tables.values import as_labels, as_matrix, check_same_rows

SMALLEST_CLASS = 6  # one pair in each split
_FRACTIONS = (0.6, 0.15, 0.25)
DOUBT = 0.002  # mixed into the probe's chances, so that one confident mistake costs a bounded amount


def _probe_critics(features: Features, task: str) -> list[Critic]:
    """The ideal critic is log Σ p(c|x) p(c|y) / p(c); these take p(c|·) from the linear probe.

    A network trained on pairs alone can miss a class that lies along directions of little variance: it
    read 0 bits where the probe was right on 84% of four classes.
    """
    axes, weights = features.shared(fitted_probe, task)
    counts = features.targets(task, "train").bincount(minlength=len(weights)).clamp(min=1)
    prior = counts / counts.sum()

    def embed(sharpness: float, split: str) -> Tensor:
        logits = sharpness * (axes.rows[split] @ weights.T - prior.log()) + prior.log()
        return torch.lerp(logits.softmax(1), prior, DOUBT) / prior.sqrt()

    return [Critic("probe", partial(embed, factor), lambda x: (x @ x.T).log_()) for factor in SHARPNESS]


def class_mi_of_task(features: Features, task: str) -> MIEstimate:
    labels = features.labels[task]
    splits = {name: ClassPairs(features.standard[name], labels[name]) for name in SPLITS}
    for name, pairs in splits.items():
        if np.count_nonzero(pairs.counts) < 2:
            raise InputError(
                f"Same-class MI needs two classes with two or more items each in the {name} split. Add items."
            )
    test = splits["test"]
    estimate = paired_mi(splits, features.critic, features.seed, _probe_critics(features, task))
    warnings = list(estimate.warnings)
    if lone := len(labels["test"]) - test.n_items:
        warnings.append(f"{lone} held-out items are alone in their class, too few to pair, and are left out.")
    details = estimate.details | {"label_entropy_bits": entropy_bits(test.counts)}
    return replace(estimate, warnings=warnings, details=details)


def class_mi(
    features: Any, labels: Any, *, seed: int = 0, batch_size: int = 256, steps: int | None = None
) -> MIEstimate:
    """A held-out lower bound on the MI between the features of two items of the same class.

    It is at most I(features; label); both reach the labels' entropy when the classes separate.

    Args:
        features: An array, tensor or table, one item a row.
        labels: Their classes.
        seed: Chooses the splits and starting weights.
        batch_size: Pairs in a batch of the paper's network critic.
        steps: Most steps of that critic.

    Returns:
        An `MIEstimate`.

    Example:
        >>> labels = np.arange(400) % 4
        >>> round(mi_ray.class_mi(np.eye(4)[labels], labels, steps=10).mi_bits, 1)
        2.0
    """
    config = resolve_config(CriticConfig, {"batch_size": batch_size, "steps": steps})
    matrix, (codes, names) = as_matrix(features, "features"), as_labels(labels, "labels")
    check_same_rows(matrix, codes, "features", "labels")
    estimate = class_mi_of_items(matrix, codes, names, config, seed)
    if copies := len(codes) - len(rows_without_copies(matrix, codes[:, None].astype(float))[0]):
        message = (
            f"{copies} rows are exact copies of others. If they are the same items, a critic recognises them "
            "and reads bits that are not there: keep one row per item."
        )
        estimate = replace(estimate, warnings=[*estimate.warnings, message])
    return estimate


def class_mi_of_items(
    matrix: np.ndarray, codes: np.ndarray, names: Sequence[Any], config: CriticConfig, seed: int
) -> MIEstimate:
    """For rows known to be different items, even where their features are equal. `codes` index `names`."""
    if (large := np.count_nonzero(np.bincount(codes) >= SMALLEST_CLASS)) < 2:
        raise InputError(
            f"Same-class MI needs two classes of at least {SMALLEST_CLASS} rows each, and these labels "
            f"have {large}. Add rows, or merge classes that are too small to pair."
        )
    rows = dict(zip(SPLITS, stratified_split(codes, len(codes), _FRACTIONS, seed, at_least=2), strict=True))
    standardise = standardiser(torch.from_numpy(matrix[rows["train"]]))  # before float32 can lose digits
    parts = {name: standardise(torch.from_numpy(matrix[chosen])) for name, chosen in rows.items()}
    classes = {"label": {name: codes[chosen] for name, chosen in rows.items()}}
    estimate = class_mi_of_task(Features(parts, classes, critic=config, seed=seed), "label")
    if small := [names[code] for code, count in enumerate(np.bincount(codes)) if count < SMALLEST_CLASS]:
        listing = ", ".join(map(repr, small[:5])) + (f" and {len(small) - 5} more" if len(small) > 5 else "")
        message = f"Left out classes too small to pair (under {SMALLEST_CLASS} rows): {listing}."
        estimate = replace(estimate, warnings=[*estimate.warnings, message])
    return estimate
