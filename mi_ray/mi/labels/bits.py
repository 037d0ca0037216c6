"""From held-out class probabilities to lower bounds, each with its interval over items or groups."""

import math

import numpy as np
import torch

from mi_ray.errors import InputError
from mi_ray.intervals import error_of_mean, t_reach
from mi_ray.mi.ceilings import entropy_bits, is_saturated
from mi_ray.mi.labels.fold import independent_items
from mi_ray.mi.labels.members import BLOCK_CELLS, family_of
from mi_ray.mi.labels.reading import ClassChances
from mi_ray.mi.result import MIEstimate

PARTNERS = 16  # for each row, whatever the size of its class
SATURATED_WITHIN, SATURATED_SHARE = 0.1, 0.1  # bits, and of the ceiling
_LN2 = math.log(2)


def own_bits(chances: ClassChances) -> np.ndarray:
    """log q(its class | row) / that class's share, for each row. The mean is Barber and Agakov's bound."""
    labels = torch.from_numpy(chances.labels).to(chances.log_ratios.device)
    return chances.log_ratios.gather(1, labels[:, None])[:, 0].double().cpu().numpy() / _LN2


def reach(chances: ClassChances, influence: np.ndarray) -> float:
    """Half the width of the interval, from each row's influence on a mean, in bits."""
    error, units = error_of_mean(influence, chances.groups)
    # Folds train on each other's rows, which can double the variance. And a sample without a confident
    # mistake shows no sign of what one costs, so one is imagined.
    mistake = float(chances.log_ratios.amin(1).mean()) / _LN2
    items = independent_items(len(influence), units, chances.likeness)
    variance = error**2 * (1 + chances.cross_fitted) + (mistake / items) ** 2
    return t_reach(math.sqrt(variance), max(units, 2))


def _estimate(chances: ClassChances, bits: float, influence: np.ndarray, ceiling: float) -> MIEstimate:
    half, warnings = reach(chances, influence), []
    if not chances.weights:
        warnings.append("No reader beat a constant on validation rows, so the lower bound is 0.")
    elif bits < 0:
        warnings.append("The estimate is negative: the reader did worse than a constant on held-out rows.")
    by_family: dict[str, float] = {}
    for name, weight in chances.weights.items():
        by_family[family_of(name)] = by_family.get(family_of(name), 0.0) + weight
    details = chances.details | {
        "critic": max(by_family, key=by_family.__getitem__, default="constant"),
        "critics": {name: round(weight, 3) for name, weight in chances.weights.items()},
        "label_entropy_bits": entropy_bits(np.bincount(chances.labels)),
        "n_test": len(chances.labels),
    }
    saturated = is_saturated(bits, ceiling, SATURATED_WITHIN, SATURATED_SHARE)
    return MIEstimate(
        bits, bits - half, bits + half, "lower_bound", ceiling, saturated, "reader", warnings, details
    )


def label_information(chances: ClassChances) -> MIEstimate:
    """I(features; label), for the mix of classes among the held-out rows."""
    bits = own_bits(chances)
    return _estimate(chances, float(bits.mean()), bits, entropy_bits(np.bincount(chances.labels)))


def _partners(labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can be paired, and (PARTNERS, those rows): others of the same class, from other groups.

    They are spread evenly over all that qualify, so a small class's are each taken as often as can be.
    """
    order = np.lexsort((np.random.default_rng(0).permutation(groups.max() + 1)[groups], labels))
    cell = np.r_[0, np.cumsum((np.diff(labels[order]) != 0) | (np.diff(groups[order]) != 0))]
    class_start, class_end = (labels[order].searchsorted(labels[order], side) for side in ("left", "right"))
    cell_start, cell_end = (cell.searchsorted(cell, side) for side in ("left", "right"))
    others = (class_end - class_start) - (cell_end - cell_start)
    steps = (np.arange(PARTNERS)[:, None] + np.random.default_rng(1).random(len(order))) / PARTNERS * others
    places = class_start + (cell_end - class_start + steps.astype(int)) % (class_end - class_start)
    return order[others > 0], order[places[:, others > 0]]


def same_class_information(chances: ClassChances) -> MIEstimate:
    """The MI between the features of two items of one class, with the critic f(a, b) = Σ q(c|a) q(c|b) / π_c.

    The bound is the mean of log f(a, partner) − log mean_b f(a, b). That mean over all rows b comes from summed
    probabilities. The anchor's own group is left out of it, and its partners stand in, so the classes keep
    their shares.
    """
    labels, count = chances.labels, len(chances.labels)
    groups = np.arange(count) if chances.groups is None else np.unique(chances.groups, return_inverse=True)[1]
    anchors, partners = _partners(labels, groups)
    if len(np.unique(labels[anchors])) < 2:
        raise InputError(
            "Same-class MI needs two classes with two or more held-out items each. Add rows, or merge classes "
            "that are too small to pair."
        )
    shares = np.bincount(labels, minlength=chances.log_ratios.shape[1]) / count
    log_ratios = chances.log_ratios.cpu()
    embedded = (log_ratios + torch.tensor(shares).float().log() / 2).exp_()  # f is their inner product
    of_group = (
        embedded
        if chances.groups is None
        else torch.zeros(groups.max() + 1, len(shares)).index_add_(0, torch.from_numpy(groups), embedded)
    )
    total, blocks = (
        embedded.sum(0),
        np.array_split(np.arange(len(anchors)), math.ceil(embedded.numel() / BLOCK_CELLS)),
    )
    paired, outside = np.empty(partners.shape), np.empty(len(anchors))
    for block in blocks:
        own = embedded[anchors[block]]
        paired[:, block] = [(own * embedded[rows]).sum(1).numpy() for rows in partners[:, block]]
        outside[block] = (own * (total - of_group[groups[anchors[block]]]).clamp(min=0)).sum(1).numpy()
    _, cell, cell_sizes = np.unique(groups * len(shares) + labels, return_inverse=True, return_counts=True)
    stand_ins = cell_sizes[cell[anchors]]
    mean_critic = (outside + stand_ins * paired.mean(0)) / (
        count - np.bincount(groups)[groups[anchors]] + stand_ins
    )
    positive = np.log2(paired).mean(0)
    bits = positive - np.log2(mean_critic)

    # A row counts as an anchor, as a partner within its class, and in every anchor's mean.
    sizes = np.bincount(labels[anchors])[labels[anchors]]
    within = positive - np.bincount(labels[anchors], positive)[labels[anchors]] / sizes
    pull = (embedded[anchors] / torch.tensor(mean_critic).float()[:, None]).mean(0)
    influence = -(embedded @ pull).double().numpy() / _LN2
    influence[anchors] += (bits - bits.mean() + within * np.sqrt(sizes / (sizes - 1))) * count / len(anchors)
    ceiling = float(-np.log2(shares[labels[anchors]]).mean())
    value = float(bits.mean()) if chances.weights else 0.0
    estimate = _estimate(chances, value, influence * bool(chances.weights), ceiling)
    if lone := count - len(anchors):
        estimate.warnings.append(
            f"{lone} held-out items are alone in their class, too few to pair, and are left out."
        )
    return estimate
