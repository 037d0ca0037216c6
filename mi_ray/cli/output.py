"""Results go to standard output; progress and warnings go to standard error."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from mi_ray.text import for_json, for_terminal, text_width


def print_json(value: Any) -> None:
    print(json.dumps(for_json(value), indent=2, allow_nan=False))


def print_text(text: object) -> None:
    print(for_terminal(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Cells are never cut or wrapped, and never read as markup."""
    cells = [[for_terminal(cell).replace("\n", " ") for cell in row] for row in [header, *rows]]
    widths = [max(map(text_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (cell + " " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())
