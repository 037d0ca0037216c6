"""Hands the body of a large, plain table of numbers to pandas, which is many times faster and leaner."""

import io
import re
import warnings
from typing import Any

import pandas as pd

from mi_ray.tables.delimited import Row, trimmed
from mi_ray.tables.summary_words import mentions_summary

_GLIMPSE = 20_000
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d*)?([eE][+-]?\d+)?", re.ASCII)


def read_plain_body(text: str, delimiter: str, sample: list[Row], width: int) -> list[pd.Series | list[str]]:
    """Numbers for each column that is plain in `sample`, the body's first rows, and cells for the rest.

    Empty on any surprise (a gap, a total, a ragged row), which the careful reader then deals with.
    """
    if any(len(row.cells) != width for row in sample):
        return []
    is_plain = [all(_PLAIN.fullmatch(row.cells[index]) for row in sample) for index in range(width)]
    if sum(is_plain) <= width / 2:
        return []
    above = re.match(rf"(?:[^\r\n]*(?:\r\n|\r|\n)){{{sample[0].line - 1}}}", text)
    body = text[above.end() if above else 0 :].encode()

    def read(**options: Any) -> pd.DataFrame:
        separator = r"\s+" if delimiter == " " else delimiter
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(body),
                sep=separator,
                header=None,
                na_filter=False,
                skipinitialspace=True,
                **options,
            )

    try:
        frame = read(dtype={index: str for index in range(width) if not is_plain[index]})
    except ValueError:
        return []
    if [dtype.kind in "if" for dtype in frame.dtypes] != is_plain or _may_end_in_totals(frame):
        return []
    columns: list[pd.Series | list[str]] = [
        frame[i] if is_plain[i] else [trimmed(cell) for cell in frame[i].fillna("")] for i in range(width)
    ]
    # Values that repeat may be labels, of which 1.1 and 1.10 are two.
    head = frame.iloc[:_GLIMPSE]
    repeating = [i for i in range(width) if is_plain[i] and head[i].nunique() <= len(head) / 2]
    for index, written in read(usecols=repeating, dtype=object).items() if repeating else ():
        if written.nunique() > frame[index].nunique():
            columns[int(str(index))] = [trimmed(cell) for cell in written]
    return columns


def _may_end_in_totals(frame: pd.DataFrame) -> bool:
    names = [trimmed(str(cell)) for cell in frame.select_dtypes(exclude="number").tail(3).to_numpy().flat]
    numbers = frame.select_dtypes("number").iloc[:, -12:]
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    agrees = [(last - summary).abs() < 0.01 * above.std() for summary in (above.sum(), above.mean())]
    is_nameless = "" in names and not any(names[-len(names) // 3 :])
    return is_nameless or any(map(mentions_summary, names)) or (agrees[0] | agrees[1]).mean() > 0.5
