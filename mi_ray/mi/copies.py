"""Finds rows that are copies of other rows. A copy in another split would be recognised, and read as bits."""

import numpy as np

from mi_ray.mi.auto.side import row_codes

_FEW_ROWS = 32  # so few distinct rows are the values of a discrete variable,
_MANY_REPEATS = 20  # and so are rows that each come so often


def rows_without_copies(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The rows to keep, and warnings. Discrete data repeats by nature, and keeps every row."""
    n = len(x)
    codes = row_codes(x), row_codes(y)
    first = np.sort(np.unique(codes[0] * n + codes[1], return_index=True)[1])
    if len(first) == n or len(first) <= _FEW_ROWS:
        return np.arange(n), []
    # Copies show as a side that repeats only together with the other, and could not repeat by chance.
    if not any(
        side_codes.max() + 1 >= 0.9 * len(first) and _never_repeats_by_chance(side[first])
        for side, side_codes in zip((x, y), codes, strict=True)
    ):
        return np.arange(n), []
    if n > _MANY_REPEATS * len(first):
        return np.arange(n), [
            f"The {n} rows hold only {len(first)} distinct pairs, which were read as the values of a discrete "
            "variable. If they are copies of the same items, these bits are not real: remove the copies."
        ]
    return first, [
        f"{n - len(first)} of the {n} rows are exact copies of other rows and were left out, "
        "as a critic would recognise them."
    ]


def _never_repeats_by_chance(rows: np.ndarray) -> bool:
    """Whether the columns can spell far more rows than there are."""
    log_rows = 0.0
    for column in rows[:5000].T:
        values, counts = np.unique(column, return_counts=True)
        span = values[-1] - values[0]
        if len(values) > counts.sum() / 2 and span > 10 * len(values) * np.diff(values).min():
            return True  # measurements, on no coarse grid
        log_rows -= np.log(((counts / counts.sum()) ** 2).sum())
        if log_rows > 3 * np.log(len(rows)) + 5:
            return True
    return False
