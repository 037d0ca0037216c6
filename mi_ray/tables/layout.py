"""Finds the table among the rows of a file: skips titles, and tells a header from data."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path

from mi_ray.errors import InputError
from mi_ray.tables.cells import is_missing, is_number, is_numeric
from mi_ray.tables.delimited import Row
from mi_ray.tables.non_data_rows import UNIT

logger = logging.getLogger("mi_ray")

_SAMPLE, _MOST_HEADER_ROWS = 50, 10
_LABEL_NAME = re.compile(r".*(label|class|target|category|name)(s|es)?|y|x", re.IGNORECASE)


def split_header(rows: list[Row], path: Path, expect_header: bool) -> tuple[list[str] | None, list[Row]]:
    """The column names, or None if there are none, and the rows below them."""
    rows = _without_titles(_with_one_header(rows))
    if not rows:
        raise InputError(f"{path} holds no table. It needs a line of column names, then one line a row.")
    first, body = rows[0].cells, rows[1:]
    if not _is_header(first, [row.cells for row in body[:_SAMPLE]], path, expect_header):
        return None, rows
    body = [row for row in body if row.cells != first or len(first) == 1]  # joined files repeat it
    has_row_names = all(len(row.cells) == len(first) + 1 for row in body) and any(r.cells[-1] for r in body)
    if has_row_names and len({row.cells[0] for row in body}) == len(body) > 1:
        logger.warning(f"{path}: the header is one name short, so the first column was read as row names.")
        first = ["", *first]
    return first, body


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _with_one_header(rows: list[Row]) -> list[Row]:
    """Joins a header of several rows. A name takes its group's only if it needs it: `CIFAR top-1`."""
    end = start = 0
    for index in range(1, min(_MOST_HEADER_ROWS, len(rows) - 1)):
        below = [row.cells for row in rows[index + 1 : index + _SAMPLE]]
        if _names_groups(rows[index - 1].cells, rows[index].cells, below):
            start, end = start if end == index - 1 else index - 1, index
        elif end or _filled(rows[index - 1].cells) >= max(2, _filled(rows[index].cells)):
            break
    if not end:
        return rows
    names = rows[end].cells
    for upper in reversed(rows[start:end]):
        groups: Iterator[str] = accumulate(upper.cells, lambda left, cell: cell or left)
        counts = Counter(names)
        names = [
            f"{group} {name}"
            if name and name != group and (counts[name] > 1 or is_number(name))
            else name or own
            for name, own, group in zip(names, upper.cells, groups, strict=True)
        ]
    return [Row(rows[end].line, names), *rows[end + 1 :]]


def _names_groups(upper: list[str], lower: list[str], below: list[list[str]]) -> bool:
    if len(upper) != len(lower) or _filled(upper) < 2 or any(map(is_number, upper)) or upper == lower:
        return False
    if not any(is_number(cell) for row in below[:3] for cell in row):
        return False
    is_merged_across = any(left == cell != "" for left, cell in pairwise(upper))
    if is_merged_across and any(top == cell != "" for top, cell in zip(upper, lower, strict=True)):
        return True
    if any(map(is_number, lower)):
        return False
    named = [
        at
        for at, name in enumerate(lower)
        if not (is_missing(name) or UNIT.fullmatch(name)) and is_numeric(row[at] for row in below if row[at:])
    ]
    return len(named) > 1 and (is_merged_across or not all(upper[at] for at in named))


def _without_titles(rows: list[Row]) -> list[Row]:
    start = 0
    while start < len(rows) - 1:
        cells, below = rows[start].cells, [row.cells for row in rows[start + 1 : start + _SAMPLE]]
        if cells[0].startswith("# ") or (cells[0] == "#" and len(cells) != len(below[0])):
            names = cells[1:] if cells[0] == "#" else [cells[0][2:].strip(), *cells[1:]]
            if len(names) == len(below[0]) and is_numeric(below[0]):  # as numpy.savetxt writes a header
                return [Row(rows[start].line, names), *rows[start + 1 :]]
            if _filled(cells) != max(map(_filled, below)) or not any(map(is_number, below[0])):
                start += 1
                continue
        if not _is_title(cells, below):
            break
        start += 1
    return rows[start:]


def _is_title(cells: list[str], below: list[list[str]]) -> bool:
    width = max(map(_filled, below))
    if is_numeric(cells) and (_filled(cells) > 1 or is_numeric(below[0])):
        return False
    if width == 1:  # one column: a title stands above a name, which stands above numbers
        return not is_number(below[0][0]) and not is_missing(below[0][0]) and _numbers_below(below[1:])
    if _filled(cells) >= width or (not cells[0] and _filled(cells) == width - 1):
        return False
    next_is_fuller_text = _filled(below[0]) > _filled(cells) and not any(map(is_number, below[0]))
    has_numbers = any(is_number(cell) for row in below[1:] for cell in row)
    is_sparse = _filled(cells) < width / 2 and not is_numeric(below[0][1:])
    return _filled(cells) == 1 or is_sparse or (next_is_fuller_text and has_numbers)


def _numbers_below(rows: list[list[str]]) -> bool:
    return is_numeric(row[0] for row in rows)


def _is_header(first: list[str], below: list[list[str]], path: Path, expect_header: bool) -> bool:
    columns = [[row[index] for row in below if index < len(row)] for index in range(len(first))]
    tops = [top for top, column in zip(first, columns, strict=True) if is_numeric(column)]
    if any(not is_number(top) and not is_missing(top) for top in tops):
        return True
    numbers = [cell for cell in first if is_number(cell)]
    if numbers and numbers == [str(index) for index in range(len(numbers))] and below:
        return _is_counting_header(first, columns, path)
    if is_numeric(first):
        return False
    if expect_header or not below:
        return True
    if numbers or any(top in column for top, column in zip(first, columns, strict=True)):
        return False
    if not any(map(_LABEL_NAME.fullmatch, first)):
        logger.warning(
            f"{path}: the first line ({first[0]!r}) was read as a column name. "
            "If it is data, put a line such as 'label' above it."
        )
    return True


def _is_counting_header(first: list[str], columns: list[list[str]], path: Path) -> bool:
    """pandas names unnamed columns 0, 1, 2, …, which could also be a row of data."""
    if not first[0] and len(first) > 1:
        return True
    pairs = list(zip(first, columns, strict=True))
    if any(top in column for top, column in pairs if not is_number(top)):
        return False
    counted = [column for top, column in pairs if is_number(top)]
    is_header = not all(re.fullmatch(r"[+-]?\d*", cell) for column in counted for cell in column)
    is_header = is_header or (len(counted) > 2 and len(counted) < len(first))
    if is_header != (len(counted) > 2):
        reading = "column names" if is_header else "data"
        logger.warning(
            f"{path}: the first line ({', '.join(first[:4])}) was read as {reading}. "
            "If that is wrong, give the columns names that are not numbers."
        )
    return is_header


def as_columns(header: list[str] | None, body: list[Row], path: Path) -> list[list[str]]:
    """One list of cells a column. A row with more cells than the header has shifted, and is refused."""
    widths = Counter(len(row.cells) for row in body)
    width = len(header) if header else widths.most_common(1)[0][0]
    for row in body:
        if any(row.cells[width:]):
            raise InputError(
                f"{path}, line {row.line}: {len(row.cells)} cells in a table of {width} columns. "
                "Name every column, and put quotes round any cell that holds the delimiter."
            )
    named = max((index + 1 for index, name in enumerate(header or []) if name), default=width)
    if short := [row.line for row in body if len(row.cells) < named]:
        logger.warning(
            f"{path}: {len(short)} row(s), the first on line {short[0]}, have fewer than {named} cells. "
            "Their last columns were read as empty."
        )
    padded = (row.cells + [""] * (width - len(row.cells)) for row in body)
    columns = [list(column) for column in zip(*padded, strict=False)][:width]
    return columns or [[] for _ in range(width)]
