"""`estimate --labels`: the reader on one matrix and one list of classes."""

from dataclasses import replace

import numpy as np
import torch

from mi_ray.data.imageset import SPLITS
from mi_ray.data.splits import FRACTIONS
from mi_ray.errors import InputError
from mi_ray.mi.auto.variable import Variable
from mi_ray.mi.ceilings import entropy_bits
from mi_ray.mi.dependence import INDEPENDENT, RowDependence
from mi_ray.mi.labels.accuracy import accuracies
from mi_ray.mi.labels.bits import label_information, same_class_information
from mi_ray.mi.labels.fold import LabelFold, Target, standardiser
from mi_ray.mi.labels.reading import ClassChances, LabelReading
from mi_ray.mi.permutation import critic_p_value
from mi_ray.mi.result import MIEstimate, estimate_columns


def reader_features(variable: Variable) -> np.ndarray:
    return variable.features("levels") if variable.is_discrete else variable.numbers()


def held_out_chances(
    features: np.ndarray,
    labels: np.ndarray,
    seed: int,
    dependence: RowDependence,
    balanced: np.ndarray | None = None,
) -> ClassChances:
    """Every split keeps the shares of the labels, or else of the finer classes `balanced`."""
    tasks = {"label": labels}
    if balanced is not None:  # the reader balances its own splits on the first task
        tasks = {"balanced": np.unique(balanced, return_inverse=True)[1]} | tasks
    parts = dependence.split(np.arange(len(labels)), FRACTIONS, seed, next(iter(tasks.values())))
    splits = dict(zip(SPLITS, parts, strict=True))

    def divided(codes: np.ndarray) -> dict[str, np.ndarray]:
        return {name: codes[chosen] for name, chosen in splits.items()}

    standardise = standardiser(torch.from_numpy(features[splits["train"]]))
    rows = {name: standardise(torch.from_numpy(features[chosen])) for name, chosen in splits.items()}
    targets = {task: Target.of(divided(codes)) for task, codes in tasks.items()}
    groups = None if dependence.units is None else divided(dependence.units)
    return LabelReading(LabelFold(rows, targets, groups, seed, splits), may_cross_fit=True).chances("label")


def reader_p_value(chances: ClassChances, dependence: RowDependence, seed: int) -> float:
    """From the first fold alone."""
    tested = chances.items[0]
    order = np.argsort(tested)

    def ratios(rows: np.ndarray) -> np.ndarray:
        places = order[tested.searchsorted(rows, sorter=order)]
        return chances.log_ratios[places][:, chances.labels[places]].exp().numpy()

    return critic_p_value(ratios, tested, dependence, seed)


def estimate_labels(
    features: np.ndarray, labels: np.ndarray, seed: int, dependence: RowDependence = INDEPENDENT
) -> MIEstimate:
    """I(features; label). Its `details` hold the reader's accuracy, and the same-class MI as columns."""
    chances = held_out_chances(features, labels, seed, dependence)
    estimate = label_information(chances)
    try:
        same_class = same_class_information(chances)
    except InputError as error:  # I(x; label) stands without it
        same_class = None
        estimate.warnings.append(f"No same-class MI: {error}")
    log_chances = chances.log_ratios + torch.tensor(np.bincount(labels) / len(labels)).float().log()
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
        p_value=reader_p_value(chances, dependence, seed),
    )
