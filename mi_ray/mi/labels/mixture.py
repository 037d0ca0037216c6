"""The generative reader: a Gaussian mixture for each class, in a few directions."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from mi_ray.mi.labels.fold import LabelFold, Reader, Scorer
from mi_ray.mi.labels.linear import cluster_means, discriminant_axes
from mi_ray.mi.labels.network import sensitive_directions
from mi_ray.runtime import seeded

MOST_DIRECTIONS, MOST_CLUSTERS, MOST_ROWS = 24, 1024, 20_000
FEWEST_TRAINING = 100
FEWEST_ROWS = 8  # in a cluster, on average
FIRST_SIZE, SIZE_STEP = 4, 3  # clusters a class
SENSITIVE_SHARE = 0.92  # of the network's gradient energy that its directions must hold
HOPELESS_NATS = 0.12  # a first try this far behind the best reader is not followed up
ROUNDS = 4
SPREAD_AXES, SPREAD_CLASSES = 256, 20


def _principal(fold: LabelFold, count: int) -> Tensor:
    order = fold.axes.by_variance[:count]
    return torch.nn.functional.one_hot(order, len(fold.axes.variances)).T.float()


def before_gap(fold: LabelFold, _: str) -> Tensor:
    """The principal axes before the sharpest fall in variance."""
    variances = fold.axes.variances[fold.axes.by_variance[: MOST_DIRECTIONS + 1]]
    falls = variances[1:-1] / variances[2:]
    return _principal(fold, 2 + int(falls.argmax()) if len(variances) > 4 else len(variances))


def leading(fold: LabelFold, _: str) -> Tensor:
    return _principal(fold, MOST_DIRECTIONS)


def sensitive(fold: LabelFold, task: str) -> Tensor:
    directions, energy = sensitive_directions(fold, task)
    needed = 1 + int((energy.cumsum(0) < SENSITIVE_SHARE * energy.sum()).sum())
    return directions[:, : min(max(needed, 2), MOST_DIRECTIONS)]


def unequal_spread(fold: LabelFold, task: str) -> Tensor:
    """The directions in which the classes' second moments differ most (Cook's sliced average variance)."""
    whiten = _principal(fold, SPREAD_AXES) / fold.axes.variances.sqrt()[:, None]
    rows, labels, counts = (
        fold.axes.rows["train"][:MOST_ROWS] @ whiten,
        fold.labels(task, "train")[:MOST_ROWS],
        fold.counts(task, "train"),
    )
    identity = torch.eye(rows.shape[1], device=rows.device)
    total = torch.zeros_like(identity)
    for own in (rows[labels == label] for label in counts.argsort(descending=True)[:SPREAD_CLASSES]):
        departure = own.T @ own / max(len(own), 1) - identity
        total += len(own) * departure @ departure
    energy, directions = (part.flip(-1) for part in torch.linalg.eigh(total))
    return whiten @ directions[:, : int((energy > 2.5 * energy.median()).sum().clamp(2, MOST_DIRECTIONS))]


def _clustered(points: Tensor, labels: Tensor, classes: int, size: int) -> Tensor:
    """Each row's cluster, `size` × its class + a number, by k-means++ within every class at once."""
    cluster, nearest = labels * size, points.new_full((len(points),), 1e9)
    for place in range(size):
        ticket = nearest.square() / torch.empty_like(nearest).exponential_()
        best = ticket.new_zeros(classes).scatter_reduce_(0, labels, ticket, "amax")
        drawn = ticket == best[labels]
        distance = (points - cluster_means(points[drawn], labels[drawn], classes)[0][labels]).square().sum(1)
        cluster, nearest = (
            torch.where(distance < nearest, labels * size + place, cluster),
            nearest.minimum(distance),
        )
    for _ in range(ROUNDS if size > 1 else 0):
        means, counts = cluster_means(points, cluster, classes * size)
        closeness = torch.addmm(-means.square().sum(1) / 2 - 1e9 * (counts == 0), points, means.T)
        cluster = labels * size + closeness.unflatten(1, (classes, size))[
            torch.arange(len(points)), labels
        ].argmax(1)
    return cluster


def _monomials(points: Tensor) -> Tensor:
    """Products of two coordinates, the coordinates, and 1: a Gaussian's log density is linear in these."""
    first, second = torch.triu_indices(points.shape[1], points.shape[1], device=points.device)
    columns = points.T.contiguous()
    return torch.cat(
        [
            columns.index_select(0, first).mul_(columns.index_select(0, second)),
            columns,
            torch.ones_like(columns[:1]),
        ]
    ).T


def _gaussians(sums: Tensor, width: int, size: int, pooling: float) -> Tensor:
    """From each cluster's summed monomials to the coefficients of its log density, weighted within its class.

    Each covariance gets `pooling` imagined rows from the mean covariance.
    """
    first, second = torch.triu_indices(width, width)
    sums = sums.double()
    counts = sums[:, -1] + 1e-6
    means = sums[:, len(first) : -1] / counts[:, None]
    scatter = sums.new_zeros(len(sums), width, width)
    scatter[:, first, second] = scatter[:, second, first] = sums[:, : len(first)]
    scatter -= counts[:, None, None] * means[:, :, None] * means[:, None]
    covariance = (scatter + pooling * scatter.sum(0) / counts.sum()) / (counts + pooling)[:, None, None]
    covariance.diagonal(dim1=1, dim2=2).add_(1e-4 + 1e-5 * means.square().sum(1, keepdim=True))
    root = torch.linalg.cholesky_ex(covariance).L
    precision = torch.cholesky_inverse(root)
    pull = (precision @ means[:, :, None])[..., 0]
    weights = counts.view(-1, size) / counts.view(-1, size).sum(1, keepdim=True)
    level = weights.flatten().log() - root.diagonal(dim1=1, dim2=2).log().sum(1) - (pull * means).sum(1) / 2
    squares = -precision[:, first, second] * torch.where(first == second, 0.5, 1.0).to(sums)
    return torch.cat([squares, pull, level[:, None]], dim=1).float().nan_to_num(0.0)


def mixture(
    fold: LabelFold, task: str, start: Callable[[LabelFold, str], Tensor], size: int, turn: bool
) -> Scorer:
    """`size` clusters a class, found along `start`'s directions. With `turn`, they are then modelled along
    the directions that best tell them apart, which all training rows estimate more exactly."""
    stride, classes = math.ceil(len(fold.rows["train"]) / MOST_ROWS), fold.targets[task].classes
    rows, labels = fold.axes.rows["train"][::stride], fold.labels(task, "train")[::stride]
    with seeded(rows.device, fold.seed, "mixture"):
        directions = fold.shared(start, task)
        cluster = _clustered(rows @ directions, labels, classes, size)
    if turn:
        fisher = discriminant_axes(fold, *cluster_means(rows, cluster, classes * size), ridge=1e-4)[0]
        directions = fisher[:, : min(directions.shape[1] + 4, MOST_DIRECTIONS)]
    directions = directions / (rows @ directions).square().mean(0).sqrt().clamp(min=1e-12)
    monomials, width = _monomials(rows @ directions), directions.shape[1]
    # Turned clusters were chosen to look alike. Otherwise a covariance needs some rows for each direction.
    fit = partial(_gaussians, width=width, size=size, pooling=width * (25 if turn else 4))
    of_class = monomials[labels.argsort(stable=True)].split(labels.bincount(minlength=classes).tolist())
    coefficients = fit(
        monomials.new_zeros(classes * size, monomials.shape[1]).index_add_(0, cluster, monomials)
    )
    for _ in range(ROUNDS if size > 1 else 0):
        pairs = zip(of_class, coefficients.split(size), strict=True)
        coefficients = fit(
            torch.cat([(own @ part.T).clamp_(min=-1e6).softmax(0) @ part for part, own in pairs])
        )
    return lambda rows: (
        (_monomials(rows @ directions) @ coefficients.T).unflatten(1, (classes, size)).logsumexp(2)
    )


# name -> (its directions, whether it turns them). The later ones are tried only if a first one shows promise.
FIRST_STARTS = {"gap": (before_gap, False), "sensitive": (sensitive, False)}
LATER_STARTS = {"turned": (sensitive, True), "leading": (leading, False), "spread": (unequal_spread, False)}


def mixture_readers(
    fold: LabelFold, task: str, nats_of: Callable[[Scorer], float], to_beat: float
) -> dict[str, list[tuple[Reader, Scorer]]]:
    """For each choice of directions, the best number of clusters on validation rows."""
    largest = min(MOST_CLUSTERS, len(fold.rows["train"]) / FEWEST_ROWS) / fold.targets[task].classes
    found: dict[str, list[tuple[Reader, Scorer]]] = {}
    for name, (start, turn) in (FIRST_STARTS | LATER_STARTS).items():
        if largest < 1 or len(fold.rows["train"]) < FEWEST_TRAINING or (name in LATER_STARTS and not found):
            break
        best, sizes, tried = to_beat - HOPELESS_NATS, [int(min(FIRST_SIZE, largest))], set()
        while sizes:
            tried.add(size := sizes.pop())
            reader = partial(mixture, start=start, size=size, turn=turn)
            if (nats := nats_of(scorer := reader(fold, task))) > best:
                best, found[f"mixture, {name}"] = nats, [(reader, scorer)]
                neighbours = (1, size * SIZE_STEP) if size >= FIRST_SIZE else (1, 2)
                sizes += [one for one in neighbours if one <= largest and one not in (*tried, *sizes)]
    return found
