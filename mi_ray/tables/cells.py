"""Turns a column of text cells into numbers, however people write them."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from mi_ray.errors import InputError

logger = logging.getLogger("mi_ray")

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", "−", ".", "?", "n/a", "n.a.", "na", "nan", "<na>", "null", "none"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}
)
_PLAIN_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "‐": "-", "‑": "-", "’": "'", "\xa0": " ", "\u202f": " ", "\u2009": " "}
    | {chr(ord(mark) + 0xFEE0): mark for mark in "0123456789.,+-%()"}  # full-width forms
)
_GROUPED = r"[1-9]\d{0,2}(?:(?P<group>[,.' ])\d{3})(?:(?P=group)\d{3})*"
_NUMBER = re.compile(
    rf"(?P<sign>[+-]?)(?=[.,]?\d)(?P<whole>\d*|{_GROUPED})(?:(?P<mark>[.,])(?P<part>\d*))?"
    r"(?P<power>[eE][+-]?\d+)? ?(?P<percent>%?)(?: ?(?:±|\+/-) ?[\d.,]+ ?%?)?",
    re.ASCII,
)
_BRACKETED = re.compile(r"\( ?([^()]*?) ?\)( ?%?)")  # an accountant's minus
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or about a thousand
_INTEGER = re.compile(r"[+-]?\d+", re.ASCII)
_CODE = re.compile(r"0\d+")  # "007" names something; as a number it would merge with "7"


def _match(cell: str) -> re.Match[str] | None:
    cell = cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)
    if cell[:1] == "(" and (bracketed := _BRACKETED.fullmatch(cell)):
        cell = f"-{bracketed[1]}{bracketed[2]}"
    elif cell[-1:] == "-" and re.fullmatch(r"\d[\d.,]*[.,]\d+-", cell):  # but `2-` is a grade
        cell = f"-{cell[:-1]}"
    match = _NUMBER.fullmatch(cell)
    return None if match is None or (match["mark"] and match["mark"] == match["group"]) else match


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_match(cell) or _INFINITY.fullmatch(cell.replace("−", "-")))


def is_bracketed(cell: str) -> bool:
    return cell.startswith(("(", "（")) and is_number(cell)


def is_numeric(cells: Iterable[str]) -> bool:
    """Whether there is a number, and nothing but numbers and gaps."""
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(present) and all(map(is_number, present))


def _reads_either_way(match: re.Match[str]) -> bool:
    digits = match["whole"] + (match["mark"] or "") + (match["part"] or "")
    return not match["power"] and bool(_EITHER_WAY.fullmatch(digits))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove: 0,5 proves a comma, but 1,234 proves nothing."""
    marks = set()
    for match in map(_match, cells):
        if match and match["mark"] and match["part"] and not _reads_either_way(match):
            marks.add(match["mark"])
    return marks


def parse_column(
    cells: Sequence[str], where: str, table_marks: set[str], delimiter: str, are_labels: bool = False
) -> pd.Series:
    """Numbers or booleans if every cell is one or is missing; otherwise text."""
    present = [cell for cell in cells if not is_missing(cell)]
    if not present and not any(cell.lower() == "none" for cell in cells):
        return pd.Series(np.full(len(cells), np.nan))
    if present and all(cell.lower() in ("true", "false") for cell in present):
        flags = [None if is_missing(cell) else cell.lower() == "true" for cell in cells]
        return pd.Series(flags, dtype=bool if len(present) == len(cells) else "boolean")
    if all(map(_INTEGER.fullmatch, present)) and present:
        if any(_CODE.fullmatch(cell) or len(cell) > 18 for cell in present):
            return as_text(cells)
        if len(present) == len(cells):
            return pd.Series([int(cell) for cell in cells], dtype="int64")
    if not is_numeric(present) or _brackets_are_no_signs(present):
        return as_text(cells)
    values = parse_numbers(cells, where, table_marks, delimiter)
    if twins := twin_labels(cells, values, are_labels):
        logger.warning(
            f"{where} has both {twins[0]!r} and {twins[1]!r}, and is kept as text. If they mean the same, "
            "write them one way."
        )
        return as_text(["" if is_missing(cell) else cell for cell in cells])
    if all(map(is_bracketed, present)):
        logger.warning(
            f"{where}: {present[0]} and the rest were read as negative. If not, remove the brackets."
        )
    return pd.Series(values)


def _brackets_are_no_signs(present: list[str]) -> bool:
    """Beside minus signs they mean something else; and (1), (2), (3) number the rows."""
    bracketed = list(filter(is_bracketed, present))
    is_numbering = len(bracketed) == len(present) and all(cell[1:-1].isdigit() for cell in bracketed)
    return bool(bracketed) and (is_numbering or any(cell[0] in "-−–" for cell in present))


def twin_labels(cells: Sequence[str], values: np.ndarray, are_labels: bool = False) -> tuple[str, str] | None:
    """Two labels that are one number, as 1.1 and 1.10 are. Labels repeat; a measurement's cells mostly do not."""
    counts, first = Counter(cells), dict[float, str]()
    for cell, value in dict(zip(cells, values.tolist(), strict=True)).items():
        if not value or math.isnan(value) or re.search("[%±/]|inf", cell):
            continue
        twin = first.setdefault(value, cell)
        if twin != cell and (
            are_labels or len(counts) <= len(cells) / 2 or min(counts[twin], counts[cell]) > 1
        ):
            return twin, cell
    return None


def as_text(cells: Sequence[str]) -> pd.Series:
    """Only an empty cell is missing here: "none" and "NA" are fair names for a class."""
    return pd.Series([cell or None for cell in cells], dtype=object).infer_objects()


def parse_numbers(cells: Sequence[str], where: str, table_marks: set[str], delimiter: str) -> np.ndarray:
    matches = [_match(cell) for cell in cells]
    doubtful = [match for match in matches if match and _reads_either_way(match)]
    decimal = _decimal_mark(doubtful, cells, where, table_marks, delimiter) if doubtful else ""
    values = np.full(len(cells), np.nan)
    for row, (cell, match) in enumerate(zip(cells, matches, strict=True)):
        if match:
            values[row] = float(_plainly(match, decimal))
        elif not is_missing(cell):
            values[row] = -np.inf if cell[0] in "-−" else np.inf
    percent = np.array([bool(match and "%" in match.group()) for match in matches])
    bare = np.abs(values[~percent & np.isfinite(values)])
    fractions = bare[(bare > 0) & (bare <= 1)]
    # Either no plain cell is above 1, or those that are not lie far below all the other cells.
    if (
        percent.any()
        and len(fractions)
        and (bare.max() <= 1 or (np.abs(values) <= 10).sum() == (bare <= 1).sum())
    ):
        raise InputError(
            f"{where} mixes percentages ({cells[int(percent.argmax())]}) with what may be fractions "
            f"({fractions[0]:g}). Write the whole column one way."
        )
    return values


def _plainly(match: re.Match[str], decimal: str) -> str:
    whole = match["whole"].replace(match["group"] or " ", "")
    point = "" if not match["mark"] or (match["mark"] != decimal and _reads_either_way(match)) else "."
    return f"{match['sign']}{whole}{point}{match['part'] or ''}{match['power'] or ''}"


def readings(cells: Sequence[str]) -> list[str]:
    """Each number as Python writes it, with the digits that were shown; "" for any other cell. Never refuses."""
    decimal = min(decimal_marks(cells[:100]), default=".")
    return [_plainly(match, decimal) if match else "" for match in map(_match, cells)]


def _decimal_mark(
    doubtful: list[re.Match[str]], cells: Sequence[str], where: str, table_marks: set[str], delimiter: str
) -> str:
    """Settles cells like 1,234 by their column, then by the table, and says so when neither can."""
    example, written = doubtful[0].group(), {match["mark"] for match in doubtful}
    own = decimal_marks(cells)
    if len(own) > 1 or (not own and len(written) > 1):
        raise InputError(
            f"{where} has both decimal points and decimal commas, so {example!r} is ambiguous. "
            "Use one decimal mark and no thousands separators."
        )
    marks = own or table_marks
    if len(marks) == 1:
        decimal, sure = next(iter(marks)), marks == written
    else:
        decimal = "," if written == {","} and delimiter != "," else "."
        sure = written == {"."} and delimiter != ";"
    if not sure:
        stray = next((match.group() for match in doubtful if match["mark"] != decimal), None)
        reading = "a thousands separator" if stray else "a decimal mark"
        logger.warning(
            f"{where}: the mark in {stray or example!r} was read as {reading}. If that is wrong, "
            "save the table with decimal points and no thousands separators."
        )
    return decimal
