"""What one encoder holds beyond another. A difference of two lower bounds is no bound, so two readers must agree."""

import pandas as pd

from mi_ray.analysis.findings import Interval
from mi_ray.analysis.stats.columns import flagged

BEST, LINEAR = READERS = ("mi_label_bits", "mi_label_linear_bits")
RISING_MARK = "↑"
ONE_READER = (
    "These trials were measured by one reader only, and a claim about bits needs the linear and the best "
    "reader to agree. Run the sweep again: it measures the stored encoders, without training."
)
_BY_BOTH = {
    "better": "more, by both readers",
    "worse": "less, by both readers",
    "same": "the same, by both readers",
}
_LINEARLY = {
    "better": "easier to read linearly",
    "worse": "harder to read linearly",
    "same": "as easy to read linearly",
    "cannot tell": "the linear reader cannot tell",
}
_AT_BEST = {
    "better": "the best reader finds more",
    "worse": "the best reader finds less",
    "cannot tell": "the best reader cannot tell",
}


def has_readers(rows: pd.DataFrame) -> bool:
    return all(name in rows and rows[name].notna().all() for name in READERS)


def reading(best: Interval, linear: Interval, margin: float) -> str:
    """A difference needs both readers to agree in sign, and "the same" needs both inside the margin."""
    if (sign := best.against()) == linear.against() != "cannot tell" and not (
        best.against(0, margin) == linear.against(0, margin) == "same"
    ):
        return _BY_BOTH[sign]
    at_best, linearly = best.against(0, margin), linear.against(0, margin)
    if at_best == linearly:
        return _BY_BOTH.get(at_best, "cannot tell")
    unchanged = {"better": "no more is present", "worse": "no less is present"}.get(linearly)
    return f"{_LINEARLY[linearly]}; {_AT_BEST.get(at_best) or unchanged or 'the best reader finds as much'}"


def is_rising(rows: pd.DataFrame) -> pd.Series:
    return flagged(rows, "mi_label_rising")


def rising_mark(rows: pd.DataFrame) -> str:
    """For a mean over these rows."""
    return f" {RISING_MARK}" if is_rising(rows).any() else ""


def rising_note(*frames: pd.DataFrame) -> list[str]:
    rising = pd.concat([is_rising(rows) for rows in frames])
    loose = "so it is loose: more labelled images would raise it"
    return [f"The bound is still rising in {rising.sum()} of {len(rising)} rows, {loose}."] * bool(
        rising.any()
    )
