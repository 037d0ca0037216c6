"""Rows in the order of time: how long they stay alike, the blocks that follow from that, and their changes."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, stats

from mi_ray.errors import InputError
from mi_ray.mi.auto.variable import Variable, standard_scores

_FEWEST_BLOCKS, _MOST_BLOCKS = 16, 100
_PERIOD, _MOST_GAP = 4, 0.4  # a block with its gap spans so many memories; the gap, at most this share
_FAINT, _FAINT_IF_NOISY = 0.05, 0.25  # autocorrelations
_WATCHED, _WATCHED_CLASSES = 8, 3  # columns of a variable, and classes of a text column
_STRETCH = 20_000  # rows on which those are chosen
STRONG = 0.4  # correlation between neighbours
RUNS_IF_SORTED = 3  # of each class: training, validation and test files may each be sorted
_MOST_LAGS = 12


@dataclass(frozen=True)
class Blocks:
    numbers: np.ndarray  # (N,): each row's block, counting the gap that follows it
    is_kept: np.ndarray  # (N,): False in the gaps
    memory: int  # steps after which one side, at least, has forgotten its past
    gap: int  # steps. A step is a row, or a group
    steps: int

    @property
    def are_independent(self) -> bool:
        return self.gap >= self.memory - 1

    @property
    def stretches(self) -> int:
        """About how many independent items the series is worth."""
        return max(1, self.steps // self.memory)


def blocks_of(x: Variable, y: Variable, groups: np.ndarray | None = None) -> Blocks:
    """Blocks and gaps that suit the measured memory. Only what both sides remember can leak between splits."""
    sides = [slowest(variable, with_sizes=True) for variable in (x, y)]
    step = np.arange(len(x.symbols))
    if groups is not None:
        step = np.argsort(np.argsort(np.unique(groups, return_index=True)[1]))[groups]
        means = [np.stack([np.bincount(step, one) / np.bincount(step) for one in side]) for side in sides]
        if runs(groups) > RUNS_IF_SORTED * (groups.max() + 1):
            _refuse_shared_drift(
                [side - mean[:, step] for side, mean in zip(sides, means, strict=True)], step
            )
            return Blocks(step, np.ones(len(step), bool), 1, 0, step.max() + 1)
        sides = means
    steps, memory = int(step.max()) + 1, min(map(_memory, sides))
    if groups is not None and memory == 1:
        return Blocks(step, np.ones(len(step), bool), 1, 0, steps)
    period = max(1, int(np.clip(_PERIOD * memory, steps / _MOST_BLOCKS, steps / _FEWEST_BLOCKS)))
    gap, count = min(memory - 1, int(_MOST_GAP * period)), steps // period
    numbers = step * count // steps
    return Blocks(numbers, (step + gap) * count // steps == numbers, memory, gap, steps)


def _refuse_shared_drift(sides: list[np.ndarray], groups: np.ndarray) -> None:
    """For groups that are interleaved in time, less their means."""
    at = np.flatnonzero(np.diff(groups))
    if all(max(correlation(one[at], one[at + 1]) for one in side) > STRONG for side in sides):
        raise InputError(
            "Neighbouring rows of different groups drift together in x and in y, so no split holds out both "
            "groups and times. Give the time as `given` (--given), beside the groups."
        )


def changes(features: np.ndarray) -> np.ndarray:
    """(N − lags, F): what each feature's own past does not predict. Even a random walk's are unrelated to
    each other, so they show whether two series are related where too few blocks would."""
    lags, found = int(np.clip(len(features) // 40, 1, _MOST_LAGS)), []
    for feature in features.T:
        windows = np.lib.stride_tricks.sliding_window_view(feature - feature.mean(), lags + 1)
        weights = np.linalg.lstsq(windows[:_STRETCH, :-1], windows[:_STRETCH, -1], rcond=1e-9)[0]
        found.append(windows[:, -1] - windows[:, :-1] @ weights)
    return np.column_stack(found)


def runs(codes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(codes))) + 1


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + 1e-30))


def slowest(variable: Variable, with_sizes: bool) -> np.ndarray:
    """(series, N): the columns whose neighbours are most alike. Their sizes can drift while their signs do not."""
    series = [
        standard_scores((variable.levels[column] == level)[:, None].astype(float))[:, 0]
        for column in np.flatnonzero(variable.unordered)[:_WATCHED].tolist()
        for level in range(min(_WATCHED_CLASSES, variable.levels[column].max()))
    ]
    numeric = np.flatnonzero(~variable.unordered)
    if len(numeric) > _WATCHED:
        likeness = []
        for column in numeric:
            values = variable.columns[column, :_STRETCH]
            is_high = values > values.mean()
            likeness.append(correlation(is_high[:-1], is_high[1:]))
        numeric = numeric[np.argsort(likeness, kind="stable")[-_WATCHED:]]
    for column in numeric:
        ranks = stats.rankdata(variable.columns[column]) / len(variable.symbols) - 0.5
        series += [ranks, np.abs(ranks)] if with_sizes else [ranks]
    return np.array(series)


def _memory(series: np.ndarray) -> int:
    """The first lag from which every autocorrelation stays faint for as long again. A wave's crosses 0 sooner."""
    n, longest = series.shape[1], 1
    lags, size = np.arange(1, n // 2), fft.next_fast_len(2 * n)
    for one in series:
        if one.std() < 1e-9:
            continue
        covariances = fft.irfft(np.abs(fft.rfft(one - one.mean(), size)) ** 2, size)[:n]
        sums = np.cumsum((covariances / covariances[0]) ** 2)
        level = np.sqrt((sums[2 * lags] - sums[lags - 1]) / (lags + 1))
        noise = np.sqrt((2 * sums[lags - 1] - 1) / n)  # Bartlett's, were the memory over at this lag
        is_faint = level < np.clip(2 * noise, _FAINT, max(_FAINT_IF_NOISY, 2.5 / np.sqrt(n)))
        longest = max(longest, int(lags[is_faint.argmax()]) if is_faint.any() else n // 2)
    return longest
