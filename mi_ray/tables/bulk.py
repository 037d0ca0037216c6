"""Hands the body of a large, plain table of numbers to pandas, which is many times faster and leaner."""

import io
import re
import warnings

import pandas as pd

from mi_ray.tables.delimited import Row, trimmed
from mi_ray.tables.non_data_rows import SUMMARY_LABEL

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
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(text[above.end() if above else 0 :].encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                header=None,
                dtype={index: str for index in range(width) if not is_plain[index]},
                na_filter=False,
                skipinitialspace=True,
            )
    except ValueError:
        return []
    if [dtype.kind in "if" for dtype in frame.dtypes] != is_plain:
        return []
    if any(SUMMARY_LABEL.fullmatch(trimmed(str(cell))) for cell in frame.iloc[-1]):
        return []
    return [
        frame[i] if is_plain[i] else [trimmed(cell) for cell in frame[i].fillna("")] for i in range(width)
    ]
