"""The shape of held-out features: alignment, uniformity, tolerance and linear CKA."""

import math

import torch
from torch import Tensor

from mi_ray.errors import InputError
from mi_ray.metrics.features import Features, unit_length
from mi_ray.runtime import seeded

UNIFORMITY_ROWS = 4096  # all pairs of at most this many images
CKA_BATCH = 200


def alignment(features: Features) -> dict[str, float]:
    """The mean of ‖u − v‖² over all pairs of views of one image."""
    views = unit_length(features.make_views("test"))  # (images, views, D)
    return {"alignment": 2 * float(views.var(1).sum(1).mean())}


def uniformity(features: Features) -> dict[str, float]:
    """The log of the mean of exp(−2‖u − v‖²) over pairs of different images."""
    unit = features.unit_test
    if len(unit) < 2:
        raise InputError("Uniformity needs two test images.")
    if len(unit) > UNIFORMITY_ROWS:
        with seeded(unit.device, features.seed, "uniformity"):
            unit = unit[torch.randperm(len(unit), device=unit.device)[:UNIFORMITY_ROWS]]
    total = sum(
        float(torch.cdist(part, unit).square_().mul_(-2).exp_().double().sum()) for part in unit.split(512)
    )
    return {"uniformity": math.log((total - len(unit)) / (len(unit) * (len(unit) - 1)))}


def tolerance(features: Features, task: str) -> dict[str, float]:
    """The mean cosine of two different images, given that they share a class."""
    unit, classes = features.unit_test.double(), features.targets(task, "test")

    def summed_within(codes: Tensor) -> tuple[float, int]:
        """The cosines of all pairs that share a code, each row with itself too, and how many they are."""
        _, codes, counts = codes.unique(return_inverse=True, return_counts=True)
        sums = unit.new_zeros(len(counts), unit.shape[1]).index_add_(0, codes, unit)
        return float(sums.square_().sum()), int(counts.square().sum())

    groups = torch.arange(len(unit)) if features.groups is None else torch.from_numpy(features.groups["test"])
    total, pairs = summed_within(classes)
    own, own_pairs = summed_within(groups.to(classes.device) * features.n_classes(task) + classes)
    if pairs == own_pairs:
        raise InputError(
            "Tolerance needs a class with two test images, of different groups if there are any."
        )
    return {"tolerance": (total - own) / (pairs - own_pairs)}


def _u_centred_gram(rows: Tensor) -> Tensor:
    """The sum of the product of two of these is the unbiased HSIC, times n(n − 3)."""
    count = len(rows)
    gram = (rows @ rows.T).double().fill_diagonal_(0)
    means = gram.sum(0) / (count - 2)
    return (gram - means[:, None] - means + means.sum() / (count - 1)).fill_diagonal_(0)


def minibatch_cka(first: Tensor, second: Tensor) -> float:
    """Nguyen et al. (2021), over batches of about 200 rows."""
    between = within_first = within_second = 0.0
    batches = max(1, round(len(first) / CKA_BATCH))
    for rows, partners in zip(first.tensor_split(batches), second.tensor_split(batches), strict=True):
        one, other = _u_centred_gram(rows), _u_centred_gram(partners)
        between += float((one * other).sum())
        within_first += float(one.square().sum())
        within_second += float(other.square().sum())
    return between / math.sqrt(within_first * within_second) if within_first * within_second else math.nan


def linear_cka(features: Features, task: str) -> dict[str, float]:
    """CKA between the features of same-class pairs. No image is in two pairs, which would inflate it."""
    apart = features.apart(task, "test")
    rows = features.clean["test"][apart].double()
    rows = rows - rows.mean(0)
    rows = (rows / rows.abs().max().clamp(min=1e-300)).float()
    classes = features.targets(task, "test")[apart]
    with seeded(rows.device, features.seed, "cka"):
        shuffled = torch.randperm(len(rows), device=rows.device)
        order = shuffled[classes[shuffled].argsort(stable=True)]
        in_order = classes[order]
        place = torch.arange(len(rows), device=rows.device) - torch.searchsorted(in_order, in_order)
        starts = ((place[:-1] % 2 == 0) & (in_order[:-1] == in_order[1:])).nonzero()[:, 0]
        starts = starts[torch.randperm(len(starts), device=rows.device)]
    if len(starts) < 4:
        raise InputError("Linear CKA needs four same-class pairs of test images.")
    return {"linear_cka": minibatch_cka(rows[order[starts]], rows[order[starts + 1]])}
