"""Reads a table from CSV, TSV, .xlsx or .parquet, as people really save them."""

import logging
import re
import unicodedata
import warnings
from collections import Counter
from itertools import chain
from pathlib import Path

import pandas as pd

from mi_ray.errors import InputError, unknown
from mi_ray.tables import cells, layout
from mi_ray.tables.delimited import Row, decode, find_delimiter, split_rows, trimmed
from mi_ray.text import for_spreadsheet

logger = logging.getLogger("mi_ray")

MAX_FILE_BYTES = 4 * 2**30
WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".pkl", ".pickle", ".gz", ".zip"}
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__)?")
_CELLS_FOR_DECIMAL_MARK = 200


def read_table(path: str | Path, *, as_text: bool = False) -> pd.DataFrame:
    """The table in a file, or in `book.xlsx:SHEET`.

    Columns of numbers become numeric, with NaN in the gaps; other columns stay text. With `as_text`,
    every cell is a trimmed string and an empty cell is "". A table with no header gets "0", "1", ….
    """
    file, sheet = split_spec(path)
    return load_table(file, sheet, as_text=as_text, expect_header=True)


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
        file = Path(text[:cut]).expanduser()
        if cut and file.exists() and not file.is_dir():
            if file.stat().st_size > MAX_FILE_BYTES:
                raise InputError(
                    f"{file} is larger than {MAX_FILE_BYTES >> 30} GiB. Save a sample of its rows."
                )
            return file, text[cut + 1 :] or None
    if Path(text).is_dir():
        raise InputError(f"{text} is a folder. Give the path of a file.")
    raise InputError(f"There is no file {text}. Check the path; relative ones start at {Path.cwd()}.")


def load_table(path: Path, sheet: str | None, *, as_text: bool, expect_header: bool) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as CSV, .xlsx or .parquet.")
    if sheet and suffix not in WORKBOOKS:
        raise InputError(f"{path} has no sheets. Leave out ':{sheet}'.")
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, as_text)
        if suffix in WORKBOOKS:
            return _from_rows(_workbook_rows(path, sheet), path, "", as_text, expect_header)
        text = decode(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    delimiter = find_delimiter(text, path)
    return _from_rows(list(split_rows(text, delimiter, path)), path, delimiter, as_text, expect_header)


def _from_rows(
    rows: list[Row], path: Path, delimiter: str, as_text: bool, expect_header: bool
) -> pd.DataFrame:
    header, body = layout.split_header(rows, path, expect_header)
    columns = layout.as_columns(header, layout.without_footnotes(body, path), path)
    names = header or [str(index) if any(column) else "" for index, column in enumerate(columns)]
    kept = _named_columns([_unescaped(name) for name in names], columns, path)
    if as_text:
        return pd.DataFrame({name: list(map(_unescaped, column)) for name, column in kept.items()}, dtype=str)
    marks = cells.decimal_marks(chain(*(column[:_CELLS_FOR_DECIMAL_MARK] for column in kept.values())))
    return pd.DataFrame(
        {
            name: cells.parse_column(
                list(map(_unescaped, column)), f"{path}, column {name!r}", marks, delimiter
            )
            for name, column in kept.items()
        }
    )


def _unescaped(cell: str) -> str:
    """Takes off the apostrophe that keeps a spreadsheet from running text as a formula."""
    if cell.startswith("'") and (for_spreadsheet(cell[1:]) == cell or cells.is_number(cell[1:])):
        return cell[1:]
    return cell


def _named_columns(names: list[str], columns: list[list[str]], path: Path) -> dict[str, list[str]]:
    """Drops empty margins and a saved row index, and makes the names unique."""
    kept: dict[str, list[str]] = {}
    seen: Counter[str] = Counter()
    for position, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        name = " ".join(name.split())
        if _UNNAMED.fullmatch(name):
            is_index = not kept and all(map(str.isdigit, column)) and len(set(column)) == len(column)
            if is_index or not any(column):
                continue
            name = f"column {position}"
        seen[name] += 1
        if seen[name] > 1:
            logger.warning(f"{path}: two columns are called {name!r}. The later is '{name} ({seen[name]})'.")
            name = f"{name} ({seen[name]})"
        kept[name] = column
    return kept


def _workbook_rows(path: Path, sheet: str | None) -> list[Row]:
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


def _read_parquet(path: Path, as_text: bool) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except Exception as error:  # pyarrow has many
        raise InputError(f"{path} is not a readable Parquet file ({error}). Save it again.") from None
    is_row_count = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    frame = frame.reset_index(drop=is_row_count, allow_duplicates=True)
    frame.columns = [trimmed(str(name)) for name in frame.columns]
    if frame.columns.has_duplicates:
        raise InputError(f"{path}: two columns are called {frame.columns[frame.columns.duplicated()][0]!r}.")
    frame = frame.drop(columns="Unnamed: 0", errors="ignore")
    for name in frame.columns:
        kind = pd.api.types.infer_dtype(frame[name])
        if as_text or kind in ("string", "decimal"):
            text = [trimmed(str(cell)) for cell in frame[name].astype(object).where(frame[name].notna(), "")]
            where = f"{path}, column {name!r}"
            frame[name] = text if as_text else cells.parse_column(text, where, set(), "")
    return frame
