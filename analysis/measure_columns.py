"""Which columns of a table of measures to show, and under which words."""

import pandas as pd

from mi_ray.config.column_names import COUNTS, is_built_in
from mi_ray.config.description import SHARE, is_qualifier
from mi_ray.config.measures import built_in_measures


def measured_columns(table: pd.DataFrame) -> list[str]:
    """Built-in measures in their own order, then the user's; without counts, intervals and validation twins."""
    built_in = built_in_measures()
    hidden = {
        "rank",
        "depth",
        "difference",
        *COUNTS,
        *(name for measure in built_in.values() for name in measure.details),
    }
    names = [
        name
        for name in table.infer_objects().select_dtypes("float").dropna(axis=1, how="all")
        if not (name in hidden or _goes_with_another(name, table))
    ]
    return [*(name for name in built_in if name in names), *(name for name in names if name not in built_in)]


def _goes_with_another(name: str, table: pd.DataFrame) -> bool:
    """A user's own `freq_high` or `val_loss` stands alone."""
    if name.startswith("val_"):
        return name.removeprefix("val_") in table or is_built_in(name.removeprefix("val_"))
    stem = name.removesuffix("_bits").rpartition("_")[0]
    return is_qualifier(name) and (is_built_in(name) or stem in table or f"{stem}_bits" in table)


def axis_label(column: str) -> tuple[str, float]:
    """The words for a measure's axis, and the factor by which its values are shown."""
    measure = built_in_measures().get(column)
    if measure is None:
        return column, 1
    title = measure.title if measure.title and measure.columns[0] == column else column.removesuffix("_bits")
    unit = "%" if measure.unit == SHARE else measure.unit
    return title.replace("_", " ") + f" ({unit})" * bool(unit), 100 if measure.unit == SHARE else 1
