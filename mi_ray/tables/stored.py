"""Reads the tables that are not text: workbooks and Parquet."""

import logging
import re
import warnings
from pathlib import Path

import pandas as pd

from mi_ray.errors import InputError, unknown
from mi_ray.tables import cells
from mi_ray.tables.delimited import Row, trimmed

logger = logging.getLogger("mi_ray")


def workbook_rows(path: Path, sheet: str | None) -> list[Row]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # styles it cannot keep
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {}
            for page in book.worksheets:
                page.reset_dimensions()  # some writers record a wrong size
                values = enumerate(page.iter_rows(values_only=True), start=1)
                rows = [Row(line, [_cell_text(cell) for cell in row]) for line, row in values]
                sheets[page.title] = [row for row in rows if any(row.cells)]
    except Exception as error:  # zip, XML and openpyxl each have errors of their own
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    if sheet is None:
        filled = [name for name, rows in sheets.items() if rows] or list(sheets)
        sheet = max(filled, key=lambda name: len(sheets[name]) > 2)  # passes over a cover sheet
        if len(filled) > 1:
            logger.warning(
                f"{path} has sheets {', '.join(filled)}; read {sheet!r}. Choose with {path}:SHEET."
            )
    if sheet not in sheets:
        raise unknown(f"sheet of {path}", sheet, sheets)
    width = max((len(row.cells) for row in sheets[sheet]), default=0)
    return [Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in sheets[sheet]]


def _cell_text(value: object) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.17e}" if re.fullmatch(r"-?\d+\.\d{3}", repr(value)) else repr(value)  # not 1234
    return "" if value is None else trimmed(str(value))


def read_parquet(path: Path, as_text: bool) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except Exception as error:  # pyarrow has many
        raise InputError(f"{path} is not a readable Parquet file ({error}). Save it again.") from None
    return tidy_frame(frame, path, as_text)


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
