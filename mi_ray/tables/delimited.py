"""Splits a text file into cells: finds its encoding and its delimiter."""

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from mi_ray.errors import InputError
from mi_ray.tables.cells import is_number

logger = logging.getLogger("mi_ray")

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# These encodings agree on ASCII. Masked, it cannot make chardet take a table for an image or a binary file.
_ASCII_MASK = bytes.maketrans(bytes(range(1, 128)), b"\t" * 31 + b"e" * 96)
_DELIMITERS = "\t;|,"  # a tie goes to the earlier
_ONE_COLUMN = "\x1f"  # a delimiter that no table holds
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 60, 100_000
_WORD = re.compile(r'(?:"[^"]*")+(?=[\s;|,]|$)|[^\t;|, \r\n]+')
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PADDING = " \t\r\n\xa0\u202f\u2009\u3000\u200b\ufeff"


class Row(NamedTuple):
    line: int
    cells: list[str]


def trimmed(cell: str) -> str:
    return cell.strip(_PADDING)


def decode(path: Path) -> str:
    raw = path.read_bytes()
    masked = raw.translate(_ASCII_MASK)
    encoding = chardet.detect(masked, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    with suppress(UnicodeDecodeError):
        if encoding and "\x00" not in (text := raw.decode(encoding)):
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
    if declared := re.match(r'"?sep=([^\r\n"])"?\r?\n', text, re.IGNORECASE):
        return declared[1]
    lines = list(islice(filter(str.strip, map(re.Match.group, _LINE.finditer(text))), _SAMPLED_LINES))
    if not lines or _is_one_column_of_decimal_commas([line.strip() for line in lines], path):
        return _ONE_COLUMN
    outline, marks = _outline(lines)
    dialects = {mark: SimpleDialect(mark, quotechar="", escapechar="") for mark in marks}
    scores = ConsistencyDetector().compute_consistency_scores(outline, list(dialects.values()))
    return max(marks, key=lambda mark: scores[dialects[mark]].Q or 0, default=_ONE_COLUMN)


def _outline(lines: list[str]) -> tuple[str, list[str]]:
    """The lines with 0 for each number and x for each word, and the marks that may part their cells.

    A mark in a title or in an odd label parts nothing, and nor does padding or a space between words.
    """
    head = "".join(lines[: max(5, _SAMPLED_CHARACTERS // max(map(len, lines)))])
    head = _WORD.sub(lambda word: "0" if is_number(word[0].strip('"')) else "x", head)
    rows = [re.sub(r" ?([\t;|,]) ?", r"\1", re.sub(" +", " ", row).strip(" ")) for row in head.splitlines()]
    last = rows[-1].split()
    return "\n".join(rows), [
        mark
        for mark in _DELIMITERS + " " * (sum(map(is_number, last)) > len(last) / 2)
        if sum(mark in row for row in rows) >= (min(2, len(rows)) if mark in rows[-1] else len(rows) / 2)
    ]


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
