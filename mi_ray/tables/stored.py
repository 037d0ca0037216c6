"""Reads Parquet, and tidies other tables whose columns come with types."""

from pathlib import Path

import pandas as pd

from mi_ray.errors import InputError
from mi_ray.tables import cells
from mi_ray.tables.delimited import Row, trimmed
from mi_ray.tables.summary_rows import without_summaries

_GLIMPSED_COLUMNS, _MOST_SUMMED_ROWS = 24, 10_000


def read_parquet(path: Path, as_text: bool) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except Exception as error:  # pyarrow has many
        raise InputError(f"{path} is not a readable Parquet file ({error}). Save it again.") from None
    return without_summary_rows(tidy_frame(frame, path, as_text), path)


def without_summary_rows(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Only in a table that is small enough for someone to have read its totals."""
    if len(frame) > _MOST_SUMMED_ROWS:
        return frame
    glimpse = frame.iloc[:, :_GLIMPSED_COLUMNS].astype(object)
    texts = glimpse.where(glimpse.notna() & glimpse.map(pd.api.types.is_scalar), "").map(str)
    kept = without_summaries(
        [Row(*row) for row in enumerate(texts.to_numpy().tolist(), start=1)], path, list(map(str, glimpse))
    )
    return (
        frame.iloc[[row.line - 1 for row in kept]].reset_index(drop=True) if len(kept) < len(frame) else frame
    )


def tidy_frame(frame: pd.DataFrame, path: Path, as_text: bool) -> pd.DataFrame:
    """A typed table as the text formats give it. Cells that hold lists stay as they are."""
    is_row_count = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    frame = frame.reset_index(drop=is_row_count, allow_duplicates=True)
    frame.columns = [trimmed(str(name)) for name in frame.columns]
    if frame.columns.has_duplicates:
        raise InputError(f"{path}: two columns are called {frame.columns[frame.columns.duplicated()][0]!r}.")
    frame = frame.drop(columns="Unnamed: 0", errors="ignore")
    for name in frame.columns:
        kind = pd.api.types.infer_dtype(frame[name])
        if kind.startswith("mixed") and frame[name].map(pd.api.types.is_list_like).any():
            continue
        if as_text or kind in ("string", "decimal"):
            text = [trimmed(str(cell)) for cell in frame[name].astype(object).where(frame[name].notna(), "")]
            where = f"{path}, column {name!r}"
            frame[name] = text if as_text else cells.parse_column(text, where, set(), "")
    return frame
