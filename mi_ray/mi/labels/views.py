"""Other forms of a fold's columns. Each is None where the columns give no reason for it, and then costs nothing."""

import math
from collections.abc import Callable

import torch
from scipy.special import chdtri
from torch import Tensor

from mi_ray.mi.labels.fold import LabelFold, standardiser
from mi_ray.mi.labels.linear import cluster_means
from mi_ray.mi.labels.logistic import CHUNK
from mi_ray.mi.labels.mixture import sensitive
from mi_ray.runtime import seeded

SAMPLE_ROWS, SCREENING_BINS = 20_000, 8
SPARSE_SHARE = (
    0.25  # if more of the columns than this differ between classes, screening has too little to gain
)
HEAVY_KURTOSIS, HEAVY_SHARE, TIED_SHARE = 10.0, 0.3, 0.1
GLIMPSE_ROWS, GLIMPSE_COLUMNS, STRAIGHTENED = 3000, 256, 0.05
KNOTS, FEW_AXES = 33, 2


def _stride(fold: LabelFold) -> int:
    return math.ceil(len(fold.rows["train"]) / SAMPLE_ROWS)


def screened(fold: LabelFold, task: str) -> LabelFold | None:
    """The columns whose mean or spread differs between classes. Principal axes hide that only a few matter."""
    target, stride = fold.targets[task], _stride(fold)
    rows, labels = fold.rows["train"][::stride], fold.labels(task, "train")[::stride]
    labels = labels if target.edges is None else labels * SCREENING_BINS // target.classes
    values = torch.cat([rows, rows.abs()], dim=1)
    means, counts = cluster_means(values - values.mean(0), labels, int(labels.max()) + 1)
    statistic = counts @ means.square() / values.var(0, correction=0).clamp(min=1e-12)  # by chance, about χ²
    threshold = float(chdtri(max(int(counts.count_nonzero()) - 1, 1), 0.2 / values.shape[1]))
    columns = (statistic * fold.worth(task, "train") / len(fold.rows["train"]) > threshold).view(2, -1).any(0)
    if not 0 < columns.float().mean() <= SPARSE_SHARE:
        return None
    return LabelFold(
        {split: part[:, columns] for split, part in fold.rows.items()}, {task: target}, fold.groups, fold.seed
    )


def _normal_scores(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Bends each column so that `sample` becomes about normal. It is linear between quantiles."""
    heights = torch.linspace(-3.2, 3.2, KNOTS, device=sample.device)
    places = (torch.special.ndtr(heights) * (len(sample) - 1)).round().long()
    knots = sample.T.contiguous().sort(1).values[:, places]  # (columns, knots)

    def bend(rows: Tensor) -> Tensor:
        values = rows.T.contiguous()
        above = torch.searchsorted(knots, values).clamp_(1, KNOTS - 1)
        low, high = knots.gather(1, above - 1), knots.gather(1, above)
        return (above + ((values - low) / (high - low)).nan_to_num(0.0).clamp_(0, 1)).T

    return lambda rows: torch.cat([bend(part) for part in rows.split(CHUNK)])


def _log_volume(rows: Tensor) -> float:
    """Of the columns' correlations, a column. It falls as they come to lie nearer to a flat subspace."""
    correlation = torch.corrcoef(rows.T).nan_to_num(0.0).view(rows.shape[1], -1)
    return float((torch.linalg.eigvalsh(correlation).clamp(min=0) + 1e-3).log().mean())


def ranked(fold: LabelFold) -> LabelFold | None:
    """Every column bent toward a normal: if many have heavy tails, or if that straightens them."""
    train = fold.rows["train"]
    sample = train[:: math.ceil(len(train) / GLIMPSE_ROWS), :GLIMPSE_COLUMNS]
    squares = (sample - sample.mean(0)).square_()
    is_heavy = squares.square().mean(0) > HEAVY_KURTOSIS * squares.mean(0).square()
    is_heavy &= (sample == sample.amin(0)).float().mean(0) < TIED_SHARE  # ranks do nothing for ties
    straightened = _log_volume(sample) - _log_volume(_normal_scores(sample)(sample))
    if is_heavy.float().mean() < HEAVY_SHARE and straightened < STRAIGHTENED:
        return None
    bend = _normal_scores(train[:: _stride(fold)])
    bent = {split: bend(rows) for split, rows in fold.rows.items()}
    standardise = standardiser(bent["train"])
    return LabelFold(
        {split: standardise(rows) for split, rows in bent.items()}, fold.targets, fold.groups, fold.seed
    )


def focused(fold: LabelFold, task: str) -> LabelFold | None:
    """For a measurement, which has no mixture reader: the few directions that the network relies on."""
    if fold.targets[task].edges is None or len(fold.axes.by_variance) <= FEW_AXES:
        return None
    with seeded(fold.rows["train"].device, fold.seed, "focused"):
        directions = sensitive(fold, task)
    rows = {split: part @ directions for split, part in fold.axes.rows.items()}
    return LabelFold(rows, {task: fold.targets[task]}, fold.groups, fold.seed)


def views_of(fold: LabelFold, task: str, linear_only: bool) -> dict[str, LabelFold]:
    """By the words that go before a reader's name."""
    whole = {"": fold, "ranked ": None if linear_only else fold.shared(ranked)}
    views = whole | {f"screened {name}": view and view.shared(screened, task) for name, view in whole.items()}
    views["focused "] = None if linear_only else fold.shared(focused, task)
    return {name: view for name, view in views.items() if view}
