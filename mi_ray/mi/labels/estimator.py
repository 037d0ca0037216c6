"""`estimate --labels`: the reader on one matrix and one list of classes."""

from dataclasses import replace

import numpy as np
import torch

from mi_ray.data.imageset import SPLITS
from mi_ray.data.splits import FRACTIONS, stratified_split
from mi_ray.errors import InputError
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.labels.accuracy import accuracies
from mi_ray.mi.labels.bits import label_information, same_class_information
from mi_ray.mi.labels.fold import LabelFold, Target, standardiser
from mi_ray.mi.labels.reading import LabelReading
from mi_ray.mi.result import MIEstimate, estimate_columns


def estimate_labels(features: np.ndarray, labels: np.ndarray, seed: int) -> MIEstimate:
    """I(features; label). Its `details` hold the reader's accuracy, and the same-class MI as columns."""
    splits = dict(zip(SPLITS, stratified_split(labels, len(labels), FRACTIONS, seed), strict=True))
    standardise = standardiser(torch.from_numpy(features[splits["train"]]))
    rows = {name: standardise(torch.from_numpy(features[chosen])) for name, chosen in splits.items()}
    target = Target.of({name: labels[chosen] for name, chosen in splits.items()})
    chances = LabelReading(LabelFold(rows, {"label": target}, seed=seed), may_cross_fit=True).chances("label")
    estimate = label_information(chances)
    try:
        same_class = same_class_information(chances)
    except InputError as error:  # I(x; label) stands without it
        same_class = None
        estimate.warnings.append(f"No same-class MI: {error}")
    log_chances = chances.log_ratios + torch.tensor(target.shares).float().log()
    correct = log_chances.argmax(1).numpy() == chances.labels
    details = {
        "alpha": 1.0,  # in the interpolated bound of the estimator for two variables, this one is its end
        "test_rows": len(correct),
        **accuracies(correct, chances.labels),
        "same_class": estimate_columns("mi_class", same_class),
    }
    ceiling = entropy_bits(np.bincount(labels))
    bits, low = min(estimate.mi_bits, ceiling), min(estimate.low_bits, ceiling)
    return replace(
        estimate,
        mi_bits=bits,
        low_bits=low,
        ceiling_bits=ceiling,
        estimator="auto",
        details=estimate.details | details,
    )
