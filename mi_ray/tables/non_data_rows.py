"""Leaves out the rows at a table's edges that are not data: units, totals and footnotes."""

import logging
import re
import statistics
from pathlib import Path

from mi_ray.tables.cells import is_missing, is_number, is_numeric
from mi_ray.tables.delimited import Row

logger = logging.getLogger("mi_ray")

_SAMPLE = 50
_UNIT = re.compile(r"[(\[].*[)\]]|%|[↑↓]|bits?|nats?|m?s")
SUMMARY_LABEL = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|overall|std|stdev|sd|min|max)\.?:?", re.IGNORECASE
)


def data_rows(body: list[Row], path: Path) -> list[Row]:
    return _without_totals(_without_footnotes(_without_units(body, path), path), path)


def _column(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] for row in rows if index < len(row.cells)]


def _without_units(body: list[Row], path: Path) -> list[Row]:
    if len(body) < 2 or any(map(is_number, body[0].cells)):
        return body
    cells = enumerate(body[0].cells)
    above_numbers = [cell for index, cell in cells if is_numeric(_column(body[1:_SAMPLE], index))]
    if not any(map(_UNIT.fullmatch, above_numbers)):
        return body
    logger.warning(f"{path}: line {body[0].line} was left out as a row of units.")
    return body[1:]


def _without_footnotes(body: list[Row], path: Path) -> list[Row]:
    """Lone text below a table of several columns, set off by a blank line or standing under numbers."""

    def is_lone_text(row: Row) -> bool:
        return not any(row.cells[1:]) and not is_number(row.cells[0]) and not is_missing(row.cells[0])

    end = len(body)
    while end > 1 and is_lone_text(body[end - 1]):
        end -= 1
    if end == len(body) or not any(body[end - 1].cells[1:]):
        return body
    under_numbers = is_numeric(_column(body[:end][-_SAMPLE:], 0))
    for index in range(end, len(body)):
        if under_numbers or body[index].line > body[index - 1].line + 1:
            logger.warning(f"{path}: the text from line {body[index].line} on was left out as a footnote.")
            return body[:index]
    return body


def _without_totals(body: list[Row], path: Path) -> list[Row]:
    """A last row called "mean" may be a kind of pooling, so its numbers must prove it a summary."""

    def label(row: Row) -> str:
        return next(filter(None, row.cells))

    end = len(body)
    while (
        end > 2 and SUMMARY_LABEL.fullmatch(label(body[end - 1])) and any(map(is_number, body[end - 1].cells))
    ):
        end -= 1
    for index in range(end, len(body)):
        if _sums_up(body[index], body[:index]):
            logger.warning(
                f"{path}: the rows from line {body[index].line} ({label(body[index])}) on sum up the "
                "others, and were left out."
            )
            return body[:index]
    if len(body) - end in (1, 2) and not any(SUMMARY_LABEL.fullmatch(label(row)) for row in body[:end]):
        logger.warning(
            f"{path}: line {body[-1].line} ({label(body[-1])}) is kept as data. Delete it if it is not."
        )
    return body


def _sums_up(row: Row, above: list[Row]) -> bool:
    """Whether most of its numbers are the sum, mean or median of their column, to the digits shown."""
    agrees = []
    for index, cell in enumerate(row.cells):
        values = [value for text in _column(above, index) if (value := _roughly(text)) is not None]
        if (shown := _roughly(cell)) is not None and len(set(values)) > 1:
            decimals = re.search(r"[.,](\d+)", cell)
            slack = 0.51 * 10.0 ** -len(decimals[1] if decimals else "") + 1e-9 * abs(shown)
            summaries = (sum(values), sum(values) / len(values), statistics.median(values))
            agrees.append(any(abs(shown - summary) <= slack for summary in summaries))
    return sum(agrees) > len(agrees) / 2


def _roughly(cell: str) -> float | None:
    try:
        return float(cell.rstrip("% ").replace(",", ".").replace("−", "-")) if is_number(cell) else None
    except ValueError:
        return None
