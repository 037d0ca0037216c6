"""Splits a text file into cells: finds its encoding and its delimiter."""

import codecs
import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mi_ray.errors import InputError
from mi_ray.tables.cells import is_number

logger = logging.getLogger("mi_ray")

_DELIMITERS = "\t;|, "
_ONE_COLUMN = "\x1f"  # a delimiter that no table holds
_SNIFFED_LINES = 60
_SNIFFED_CELLS = 30
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PADDING = " \t\r\n\xa0\u202f\u2009\u3000\u200b\ufeff"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Row(NamedTuple):
    line: int
    cells: list[str]


def trimmed(cell: str) -> str:
    return cell.strip(_PADDING)


def decode(path: Path) -> str:
    raw = path.read_bytes()
    encodings = [name for mark, name in _BYTE_ORDER_MARKS.items() if raw.startswith(mark)][:1]
    head = raw[:400]
    if not encodings and head.count(0) > len(head) / 3:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8-sig", "cp1252"]:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            return text.removesuffix("\x1a")  # the end-of-file mark of old Windows tools
    raise InputError(
        f"{path} is not a text table in UTF-8, UTF-16 or Windows-1252. "
        "Save it as UTF-8 CSV, .xlsx or .parquet."
    )


def split_rows(text: str, delimiter: str, path: Path, strict: bool = True) -> Iterator[Row]:
    """The rows that hold anything, each with the line on which it starts."""
    lines = (match.group() for match in _LINE.finditer(text))
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    quotes = 0

    def counted() -> Iterator[str]:
        nonlocal quotes
        for line in lines:
            quotes += line.count('"')
            yield line

    reader = csv.reader(counted(), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if strict and quotes % 2 and reader.line_num > start:
                raise csv.Error("a quotation mark is never closed")
            cells = [cell.strip(_PADDING) for cell in cells]
            is_rule = delimiter == "|" and all(re.fullmatch(":?-+:?|```.*|", cell) for cell in cells)
            if any(cells) and not is_rule and not (start == 1 and cells[0].lower().startswith("sep=")):
                yield Row(start, cells)
            start, quotes = reader.line_num + 1, 0
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {start}: {error}. Mend the quotes on that line.") from None


def find_delimiter(text: str, path: Path) -> str:
    """The delimiter that gives rows of equal length, whose cells hold no other delimiter."""
    if declared := re.match(r'"?sep=([^\r\n"])"?\r?\n', text, re.IGNORECASE):
        return declared[1]
    lines = (match.group() for match in _LINE.finditer(text) if match.group().strip())
    head = list(islice(lines, _SNIFFED_LINES))
    if _is_one_column_of_decimal_commas([line.strip() for line in head], path):
        return _ONE_COLUMN
    fits = {mark: _fit("".join(head), mark, path) for mark in _DELIMITERS}
    best = max(fits, key=lambda mark: fits[mark])
    return best if fits[best] else _ONE_COLUMN


def _fit(head: str, delimiter: str, path: Path) -> float:
    rows = [row.cells for row in split_rows(head, delimiter, path, strict=False)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or widths.total() < (len(rows) / 2 if len(rows[-1]) == 1 else min(2, len(rows))):
        return 0.0
    cells = [cell for row in rows if len(row) > 1 for cell in row[:_SNIFFED_CELLS]]
    if delimiter == " ":  # spaces part numbers, but also the words of one label
        last = rows[-1][:_SNIFFED_CELLS]
        if sum(map(is_number, last)) <= len(last) / 2:
            return 0.0
    clean = sum(is_number(cell) or not re.search("[\t;|,]", cell) for cell in cells)
    return max(widths.values()) / len(rows) + clean / len(cells)


def _is_one_column_of_decimal_commas(lines: list[str], path: Path) -> bool:
    """Lines like 0,25 are one number or two: a lone name above them, or a 0,05, says one."""
    named = bool(lines) and "," not in lines[0] and not is_number(lines[0])
    body = lines[named:]
    pairs = [line for line in body if "," in line]
    if not pairs or not all(map(is_number, body)) or any("." in line for line in body):
        return False
    if named or len(pairs) < len(body) or any(re.search(r",0\d|^-0,", line) for line in pairs):
        return True
    is_one = all(re.fullmatch(r"-?\d{1,3},\d{4,}", line) for line in pairs)
    logger.warning(
        f"{path}: lines like {pairs[0]!r} were read as {'one number' if is_one else 'two columns'}. "
        "If that is wrong, put the column names on the first line."
    )
    return is_one
