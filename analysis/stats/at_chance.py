"""Runs whose training never got going. They look like any other row, and can make up a whole effect."""

import pandas as pd

CHANCE_BITS = 0.02  # what InfoNCE's loss implies when an encoder cannot tell its pairs from the rest


def runs_at_chance(rows: pd.DataFrame) -> str:
    """A sentence that counts them among these rows' trained encoders, or nothing."""
    if "trial_id" not in rows or "mi_train_bits" not in rows:
        return ""
    bits = pd.to_numeric(rows.drop_duplicates("trial_id")["mi_train_bits"], errors="coerce").dropna()
    if not (count := (bits < CHANCE_BITS).sum()):
        return ""
    return (
        f"In {count} of {len(bits)} runs, the training loss ended at chance (mi_train_bits < {CHANCE_BITS}). "
        "Train for longer, or at another rate."
    )
