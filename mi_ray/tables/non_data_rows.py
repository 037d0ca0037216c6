"""Leaves out the rows that are not data: units, footnotes, spreads and totals."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from mi_ray.tables.cells import is_bracketed, is_missing, is_number, is_numeric
from mi_ray.tables.delimited import Row
from mi_ray.tables.summary_rows import without_summaries

logger = logging.getLogger("mi_ray")

_SAMPLE = 50
UNIT = re.compile(r"[(\[].*[)\]]|%|[↑↓]|bits?|nats?|m?s")
# For programs that import it: `summary_words` has taken its place.
SUMMARY_LABEL = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|overall|std|stdev|sd|min|max)\.?:?", re.IGNORECASE
)


def data_rows(body: list[Row], path: Path, header: Sequence[str] = ()) -> list[Row]:
    for step in (_without_units, _without_footnotes, _without_spreads):
        body = step(body, path)
    return without_summaries(body, path, header)


def _column(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] for row in rows if index < len(row.cells)]


def _without_units(body: list[Row], path: Path) -> list[Row]:
    if len(body) < 2 or any(map(is_number, body[0].cells)):
        return body
    cells = enumerate(body[0].cells)
    above_numbers = [cell for index, cell in cells if is_numeric(_column(body[1:_SAMPLE], index))]
    if not any(map(UNIT.fullmatch, above_numbers)):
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


def _without_spreads(body: list[Row], path: Path) -> list[Row]:
    """Papers print standard errors in brackets, on a line without a name below each model's."""

    def is_spread(row: Row, above: Row) -> bool:
        is_named = any(cell and not is_number(cell) and not is_missing(cell) for cell in above.cells)
        return is_named and all(is_bracketed(cell) for cell in row.cells if cell)

    lines = [row.line for above, row in pairwise(body) if not row.cells[0] and is_spread(row, above)]
    if lines:
        logger.warning(
            f"{path}: {len(lines)} row(s) of numbers in brackets, from line {lines[0]}, were left out as spreads."
        )
    left_out = set(lines)
    return [row for row in body if row.line not in left_out]
