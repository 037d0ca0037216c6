"""Reads a workbook's cells as they are shown: merged ones in each place they cover, percentages as such."""

import logging
import re
import warnings
from decimal import Decimal
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from mi_ray.errors import InputError, unknown
from mi_ray.tables.delimited import Row, trimmed

logger = logging.getLogger("mi_ray")

_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)")
_HIDDEN = re.compile(rb"<(?:\w+:)?row\s[^>]*\bhidden=.(?:1|true)")
_DIGITS = re.compile(r"-?\d+(\.\d+)?(e[+-]\d+)?")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')  # in a number format


def workbook_rows(path: Path, sheet: str | None) -> list[Row]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # styles it cannot keep
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {page.title: _read_sheet(page) for page in book.worksheets}
    except Exception as error:  # zip, XML and openpyxl each have errors of their own
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from None
    if sheet is None:
        filled = [name for name, (rows, _) in sheets.items() if rows] or list(sheets)
        sheet = max(filled, key=lambda name: len(sheets[name][0]) > 2)  # passes over a cover sheet
        if len(filled) > 1:
            logger.warning(
                f"{path} has sheets {', '.join(filled)}; read {sheet!r}. Choose with {path}:SHEET."
            )
    if sheet not in sheets:
        raise unknown(f"sheet of {path}", sheet, sheets)
    rows, hidden = sheets[sheet]
    if hidden:
        logger.warning(
            f"{path}: {hidden:,} hidden or filtered row(s) were read too. Delete any that should not count."
        )
    return rows


def _read_sheet(page: Any) -> tuple[list[Row], int]:
    """Its filled rows, all of one width, and how many rows are hidden."""
    from openpyxl.utils import range_boundaries

    page.reset_dimensions()  # some writers record a wrong size
    lines = enumerate(page.iter_rows(), start=1)
    rows = {line: cells for line, row in lines if any(cells := [_shown(cell) for cell in row])}
    width = max(map(len, rows.values()), default=0)
    for cells in rows.values():
        cells += [""] * (width - len(cells))
    # openpyxl tells of merged cells only if it holds the whole workbook, at 400 bytes a cell.
    with page._get_source() as source:
        markup = source.read()
    ranges: list[Any] = [range_boundaries(merged.decode()) for merged in _MERGED.findall(markup)]
    for left, top, right, bottom in ranges:
        if top not in rows or left > width:
            continue
        covered = [rows[line] for line in range(top, min(bottom, top + len(rows)) + 1) if line in rows]
        text, right = rows[top][left - 1], min(right, width)
        # Alone on its lines, it is a title or a heading.
        if any(any(cells[: left - 1]) or any(cells[right:]) for cells in covered):
            for cells in covered:
                cells[left - 1 : right] = [text] * (right - left + 1)
    for at in range(width):
        _fractions_one_way(list(rows.values()), at)
    return [Row(line, cells) for line, cells in rows.items()], len(_HIDDEN.findall(markup))


def _fractions_one_way(rows: list[list[str]], at: int) -> None:
    """79.3% among 0.612 and 0.648 is 0.793 in another format. Among 61.2 and 64.8 it is 79.3."""
    percents = [cells for cells in rows if cells[at].endswith("%") and _DIGITS.fullmatch(cells[at][:-1])]
    plain = [abs(float(cells[at])) for cells in rows if _DIGITS.fullmatch(cells[at])] if percents else []
    if plain and max(plain) <= 1:
        fractions = [Decimal(cells[at][:-1]).scaleb(-2) for cells in percents]
        if median(plain) / 5 < median(abs(float(each)) for each in fractions) < median(plain) * 5:
            for cells, fraction in zip(percents, fractions, strict=True):
                cells[at] = _unambiguous(f"{fraction:f}")


@cache
def _placeholders(number_format: str) -> str:
    return _LITERAL.sub("", number_format).partition(";")[0]


def _shown(cell: Any) -> str:
    """With all its digits, whatever the format rounds away."""
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else trimmed(str(value))
    form = _placeholders(cell.number_format or "")
    if "%" in form:
        return _unambiguous(f"{Decimal(f'{value:.15g}').scaleb(2):f}") + "%"
    if re.fullmatch("00+", form) and value % 1 == 0:
        return str(int(value)).zfill(len(form))
    if value % 1 == 0:
        return str(value)
    if re.fullmatch(r"0\.00", form) and round(value, 2) == value:  # the label 1.10
        return f"{value:.2f}"
    return _unambiguous(repr(value))


def _unambiguous(number: str) -> str:
    """As text, 1.234 might be read as 1234."""
    return f"{float(number):.17e}" if re.fullmatch(r"-?\d+\.\d{3}", number) else number
