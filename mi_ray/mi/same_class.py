"""Same-class MI of any features: the MI between two different items of one class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mi_ray.config.measures import CriticConfig
from mi_ray.config.resolve import resolve_config
from mi_ray.data.imageset import SPLITS
from mi_ray.errors import InputError
from mi_ray.metrics.features import standardiser
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.inputs import as_labels, as_matrix, check_same_rows
from mi_ray.mi.paired import ClassPairs, paired_mi
from mi_ray.mi.result import MIEstimate

SMALLEST_CLASS = 6  # one pair in each split


def class_mi_of_splits(
    features: Mapping[str, Tensor], labels: Mapping[str, np.ndarray], config: CriticConfig, seed: int
) -> MIEstimate:
    """From standardised features that are already split."""
    splits = {name: ClassPairs(features[name], labels[name]) for name in SPLITS}
    for name, pairs in splits.items():
        if np.count_nonzero(pairs.counts) < 2:
            raise InputError(
                f"Same-class MI needs two classes with two or more items each in the {name} split. Add items."
            )
    test = splits["test"]
    estimate = paired_mi(splits, config, seed)
    warnings = list(estimate.warnings)
    if lone := len(labels["test"]) - test.n_items:
        warnings.append(f"{lone} held-out items are alone in their class, too few to pair, and are left out.")
    details = estimate.details | {"label_entropy_bits": entropy_bits(test.counts)}
    return replace(estimate, warnings=warnings, details=details)


def _split_for_pairing(codes: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """60, 15 and 25% of each class that is large enough, with at least a pair in each split."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    parts = []
    for members in np.split(by_class, np.cumsum(np.bincount(codes))[:-1]):
        if len(members) >= SMALLEST_CLASS:
            val, test = (max(2, round(share * len(members))) for share in (0.15, 0.25))
            parts.append(np.split(members, [len(members) - val - test, len(members) - test]))
    if len(parts) < 2:
        raise InputError(
            f"Same-class MI needs two classes of at least {SMALLEST_CLASS} rows each, and these labels "
            f"have {len(parts)}. Add rows, or merge classes that are too small to pair."
        )
    return {name: np.concatenate(rows) for name, rows in zip(SPLITS, zip(*parts, strict=True), strict=True)}


def class_mi(
    features: Any, labels: Any, *, seed: int = 0, batch_size: int = 256, steps: int | None = None
) -> MIEstimate:
    """A held-out lower bound, in bits, on the MI between the features of two items of the same class.

    It is at most I(features; label); both reach the labels' entropy when the classes separate.
    """
    config = resolve_config(CriticConfig, {"batch_size": batch_size, "steps": steps})
    matrix, (codes, names) = as_matrix(features, "features"), as_labels(labels, "labels")
    check_same_rows(matrix, codes, "features", "labels")
    rows = _split_for_pairing(codes, seed)
    parts = {name: torch.from_numpy(matrix[chosen]) for name, chosen in rows.items()}
    standardise = standardiser(parts["train"])
    estimate = class_mi_of_splits(
        {name: standardise(part) for name, part in parts.items()},
        {name: codes[chosen] for name, chosen in rows.items()},
        config,
        seed,
    )
    if small := [names[code] for code in np.flatnonzero(np.bincount(codes) < SMALLEST_CLASS)]:
        listing = ", ".join(map(repr, small[:5])) + (f" and {len(small) - 5} more" if len(small) > 5 else "")
        message = f"Left out classes too small to pair (under {SMALLEST_CLASS} rows): {listing}."
        estimate = replace(estimate, warnings=[*estimate.warnings, message])
    return estimate
