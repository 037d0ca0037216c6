"""Notices a table in which `precision=auto` meant bfloat16 on one machine and float32 on another."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from mi_ray.analysis.stats.columns import is_results, trained_trials

_KEYS = ("train.precision", "critic.precision")


def _left_to_the_machine(frame: pd.DataFrame) -> pd.DataFrame:
    """By trial, what ran where nobody chose. A trial without training is float32 everywhere."""
    rows = trained_trials(frame).reindex(
        columns=["trial_id", "train.epochs", *_KEYS, "precision_used", "encoder_precision_used"]
    )
    is_auto = rows[list(_KEYS)].eq("auto").any(axis=1) & rows["train.epochs"].ne(0)
    return rows.assign(precision_used=rows["precision_used"].where(is_auto))


def mixed_precisions(frames: Sequence[pd.DataFrame]) -> list[str]:
    found = [_left_to_the_machine(frame) for frame in frames if is_results(frame)]
    keys = " and ".join(key for key in _KEYS if any(key in frame for frame in frames))
    mends = {
        "precision_used": f"Set {keys} to one of them, and run again.",
        "encoder_precision_used": "Run it into a new folder, on machines of one kind.",
    }
    warnings = []
    for column, mend in mends.items():
        ran = {pair for rows in found for pair in zip(rows["trial_id"], rows[column], strict=True)}
        counts = Counter(used for _, used in ran if "float" in str(used))  # a user's own loop does not say
        if len({part for used in counts for part in used.split("+")}) > 1:
            how = ", ".join(f"{count} in {used}" for used, count in sorted(counts.items()))
            warnings.append(
                f"These trials mix precisions ({how}; see {column}), because `auto` follows the machine. "
                f"A difference between them may come from that. {mend}"
            )
    return warnings
