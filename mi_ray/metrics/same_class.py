"""Same-class MI of any features: the MI between two different items of one class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.config.resolve import resolve_config
from mi_ray.data.imageset import SPLITS
from mi_ray.data.readers.labels import a_few
from mi_ray.errors import InputError
from mi_ray.metrics.arrays import features_of_arrays
from mi_ray.metrics.features import Features
from mi_ray.mi.copies import rows_without_copies
from mi_ray.mi.labels.bits import same_class_information
from mi_ray.mi.paired import paired_mi
from mi_ray.mi.pairs import ClassPairs
from mi_ray.mi.result import MIEstimate
from mi_ray.mi.row_names import without_row_names
from mi_ray.runtime import own_torch_state
from mi_ray.tables.values import as_labels, as_matrix, check_same_rows

SMALLEST_CLASS = 6  # a smaller one is hardly learned, and hardly ever has two held-out items to pair


def network_class_mi(features: Features, task: str) -> MIEstimate | None:
    """From Lee's (2023) critic, a network trained on batches of pairs. None if a split has too few pairs."""
    splits = {}
    for name in SPLITS:
        rows = slice(None) if features.groups is None else features.apart(task, name)
        splits[name] = ClassPairs(features.standard[name][rows], features.labels[task][name][rows])
        if np.count_nonzero(splits[name].counts) < 2:
            return None
    return paired_mi(splits, features.critic, features.seed)


def class_mi_of_task(features: Features, task: str) -> MIEstimate:
    """From the label reader. Its `details` hold the network critic's figures, where that has pairs enough."""
    estimate = same_class_information(features.reading.chances(task))
    network = network_class_mi(features, task)
    details = dict.fromkeys(("network_bits", "critic_train_bits")) if network is None else network.details
    for part in ("low_bits", "high_bits", "ceiling_bits"):
        details[f"network_{part}"] = getattr(network, part, None)
    return replace(estimate, details=details | estimate.details)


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
        An `MIEstimate`. Its `details` hold `network_bits`, from the paper's own critic.

    Example:
        >>> labels = np.arange(400) % 4
        >>> round(mi_ray.class_mi(np.eye(4)[labels], labels, steps=10).mi_bits, 1)
        2.0
    """
    config = resolve_config(CriticConfig, {"batch_size": batch_size, "steps": steps})
    features, warnings = without_row_names(features, "features")
    matrix, (codes, names) = as_matrix(features, "features"), as_labels(labels, "labels")
    check_same_rows(matrix, codes, "features", "labels")
    estimate = class_mi_of_items(matrix, codes, names, config, seed)
    if copies := len(codes) - len(rows_without_copies(matrix, codes[:, None].astype(float))[0]):
        warnings.append(
            f"{copies} rows are exact copies of others. If they are the same items, a critic recognises them "
            "and reads bits that are not there: keep one row per item."
        )
    return replace(estimate, warnings=estimate.warnings + warnings)


def features_of_items(matrix: np.ndarray, codes: np.ndarray, config: CriticConfig, seed: int) -> Features:
    """With the one task `label`."""
    if (large := np.count_nonzero(np.bincount(codes) >= SMALLEST_CLASS)) < 2:
        raise InputError(
            f"Same-class MI needs two classes of at least {SMALLEST_CLASS} rows each, and these labels "
            f"have {large}. Add rows, or merge classes that are too small to pair."
        )
    return features_of_arrays(matrix, {"label": codes}, MeasureConfig(), config, seed)[0]


def small_class_warnings(codes: np.ndarray, names: Sequence[Any]) -> list[str]:
    small = [names[code] for code, count in enumerate(np.bincount(codes)) if count < SMALLEST_CLASS]
    listing = a_few(map(repr, small))
    message = f"Classes too small to pair (under {SMALLEST_CLASS} rows) are mostly missed: {listing}."
    return [message] if small else []


def class_mi_of_items(
    matrix: np.ndarray, codes: np.ndarray, names: Sequence[Any], config: CriticConfig, seed: int
) -> MIEstimate:
    """For rows known to be different items, even where their features are equal. `codes` index `names`."""
    features = features_of_items(matrix, codes, config, seed)
    with own_torch_state(seed):
        estimate = class_mi_of_task(features, "label")
    return replace(estimate, warnings=[*estimate.warnings, *small_class_warnings(codes, names)])
