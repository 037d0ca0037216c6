"""Reads a table from CSV, TSV, .xlsx or .parquet, as people really save them."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from mi_ray.errors import InputError, unknown
from mi_ray.tables import cells, layout
from mi_ray.tables.bulk import read_plain_body
from mi_ray.tables.delimited import Row, decode, find_delimiter, split_rows, trimmed
from mi_ray.tables.non_data_rows import data_rows
from mi_ray.tables.stored import read_parquet
from mi_ray.tables.workbook import workbook_rows
from mi_ray.text import for_spreadsheet

logger = logging.getLogger("mi_ray")

MAX_FILE_BYTES = 4 * 2**30
WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".pickle", ".gz", ".zip"}
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")
_SAMPLED_ROWS = 100
_BULK_CHARACTERS = 500_000

_Column: TypeAlias = pd.Series | list[str]  # numbers already, or cells


def read_table(path: str | Path, *, as_text: bool = False, labels: Collection[str] = ()) -> pd.DataFrame:
    """The table in a file, or in `book.xlsx:SHEET`.

    Columns of numbers become numeric, with NaN in the gaps; other columns stay text. With `as_text`,
    every cell is a trimmed string and an empty cell is "". A table with no header gets "0", "1", ….
    In the columns named as `labels`, 1.1 and 1.10 stay apart however rare they are.
    """
    file, sheet = split_spec(path)
    return load_table(file, sheet, as_text=as_text, expect_header=True, labels=labels)


def find_column(frame: pd.DataFrame, name: str) -> str:
    """The column called `name`, forgiving letter case and padding."""
    if name in frame.columns:
        return name
    found = [column for column in frame.columns if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise InputError(f"Column {name!r} could be {' or '.join(map(repr, found))}. Give its exact name.")
    if not found:
        raise unknown("column", name, frame.columns)
    return found[0]


def column_key(name: object) -> str:
    """Equal for names that differ only in case, padding, or a space for an underscore."""
    return re.sub(r"[\s_]+", "_", trimmed(unicodedata.normalize("NFKC", str(name))).casefold())


def split_spec(spec: str | Path) -> tuple[Path, str | None]:
    """Splits `file:key`. A file whose own name holds a colon wins."""
    text = str(spec)
    cuts = [len(text), *(match.start() for match in re.finditer(":", text))]
    for cut in cuts:
        file = Path(os.path.expanduser(text[:cut]))
        if os.path.exists(file) and not file.is_dir():
            if file.stat().st_size > MAX_FILE_BYTES:
                raise InputError(
                    f"{file} is larger than {MAX_FILE_BYTES >> 30} GiB. Save a sample of its rows."
                )
            return file, text[cut + 1 :] or None
    if os.path.isdir(text):
        raise InputError(f"{text} is a folder. Give the path of a file.")
    raise InputError(f"There is no file {text}. Check the path; relative ones start at {Path.cwd()}.")


def load_table(
    path: Path, sheet: str | None, *, as_text: bool, expect_header: bool, labels: Collection[str] = ()
) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as CSV, .xlsx or .parquet.")
    if sheet and suffix not in WORKBOOKS:
        raise InputError(f"{path} has no sheets. Leave out ':{sheet}'.")
    try:
        if suffix in (".parquet", ".pq"):
            return read_parquet(path, as_text)
        if suffix in WORKBOOKS:
            delimiter, (header, columns) = "", _columns(workbook_rows(path, sheet), path, expect_header)
        else:
            text = decode(path)
            delimiter = find_delimiter(text, path)
            bulk = None if as_text else _bulk_columns(text, delimiter, path, expect_header)
            header, columns = bulk or _columns(list(split_rows(text, delimiter, path)), path, expect_header)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    names = header or [str(index) if _is_filled(column) else "" for index, column in enumerate(columns)]
    named = _named_columns([_unescaped(name) for name in names], columns, path)
    texts = {
        name: list(map(_unescaped, column)) for name, column in named.items() if isinstance(column, list)
    }
    if as_text:
        return pd.DataFrame(texts, dtype=str)
    marks = cells.decimal_marks(chain(*(column[:_SAMPLED_ROWS] for column in texts.values())))
    for name, column in texts.items():
        are_labels = column_key(name) in map(column_key, labels)
        named[name] = cells.parse_column(column, f"{path}, column {name!r}", marks, delimiter, are_labels)
    return pd.DataFrame(named)


def _columns(rows: list[Row], path: Path, expect_header: bool) -> tuple[list[str] | None, list[_Column]]:
    header, body = layout.split_header(rows, path, expect_header)
    return header, [*layout.as_columns(header, data_rows(body, path, header or ()), path)]


def _bulk_columns(
    text: str, delimiter: str, path: Path, expect_header: bool
) -> tuple[list[str] | None, list[_Column]] | None:
    if len(text) < _BULK_CHARACTERS:
        return None
    head = list(islice(split_rows(text, delimiter, path), _SAMPLED_ROWS))
    header, sample = layout.split_header(head, path, expect_header)
    marks = cells.decimal_marks(chain(*(row.cells for row in sample[:10])))
    if not sample or "," in marks or (delimiter == ";" and not marks):
        return None
    columns = read_plain_body(text, delimiter, sample, len(header or sample[0].cells))
    return (header, columns) if columns else None


def _is_filled(column: _Column) -> bool:
    return isinstance(column, pd.Series) or any(column)


def _is_row_index(column: _Column) -> bool:
    return all(str(cell).isdigit() for cell in column) and len(set(column)) == len(column)


def _unescaped(cell: str) -> str:
    """Takes off the apostrophe that keeps a spreadsheet from running text as a formula."""
    if cell.startswith("'") and (for_spreadsheet(cell[1:]) == cell or cells.is_number(cell[1:])):
        return cell[1:]
    return cell


def _named_columns(names: list[str], columns: list[_Column], path: Path) -> dict[str, _Column]:
    """Drops empty margins and a saved row index, and makes the names unique."""
    kept: dict[str, _Column] = {}
    seen: Counter[str] = Counter()
    for position, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        name = " ".join(name.split())
        if _UNNAMED.fullmatch(name):
            if (not kept and _is_row_index(column)) or not _is_filled(column):
                continue
            name = f"column {position}"
        seen[name] += 1
        if seen[name] > 1:
            logger.warning(f"{path}: two columns are called {name!r}. The later is '{name} ({seen[name]})'.")
            name = f"{name} ({seen[name]})"
        kept[name] = column
    return kept
