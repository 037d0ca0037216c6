"""A table of image paths, in which each label column is a task."""

import os
import re
import unicodedata
from pathlib import Path

from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.assembly import Listing
from mi_ray.data.readers.decoding import file_stream
from mi_ray.data.readers.folders import IMAGE_SUFFIXES
from mi_ray.data.readers.labels import ONLY_TASK, Labels, a_few, clean_name, from_names
from mi_ray.errors import InputError
from mi_ray.tables.cells import is_missing, is_number, is_numeric
from mi_ray.tables.table import column_key, read_table

_PATH_COLUMN = re.compile(r"((image|img|file)_?)?(path|file|file_?name|name)?")
_MAIN_COLUMNS = ("label", "labels", "class", "target")
_WHOLE = re.compile(r"([+-]?[0-9]+)([.,]0{1,2})?")  # pandas writes 1.0 for 1 once a column has had a gap

Columns = dict[str, list[str]]


def list_table(file: Path) -> Listing:
    columns = _read_columns(file)
    cells = columns.pop(_path_column(columns, file))
    if "" in cells:
        raise InputError(f"{file}: row {cells.index('') + 1} has no path. Fill it in, or delete the row.")
    given = _take_splits(columns, cells, file)

    tasks, notes = {}, []
    for name in sorted(columns, key=lambda name: column_key(name) not in _MAIN_COLUMNS):
        if reason := _not_a_task(columns[name]):
            notes.append(f"The column {name!r} is not used as a task: {reason}.")
            continue
        tasks[name] = _labels(columns[name], cells, f"{file}, column {name!r}")
        spellings: dict[str, list[str]] = {}
        for label in tasks[name].names:
            spellings.setdefault(label.casefold(), []).append(label)
        if alike := ["/".join(labels) for labels in spellings.values() if len(labels) > 1]:
            notes.append(
                f"In {name!r}, labels that differ only in case are separate classes: {a_few(alike)}."
            )
    if len(tasks) == 1:
        tasks = {ONLY_TASK: next(iter(tasks.values()))}
    folder = str(file.parent)
    paths = [_locate(cell, folder) for cell in cells]
    return Listing(file_stream(paths, folder, str(file)), tasks, given, file.name, notes)


def _read_columns(file: Path) -> Columns:
    frame = read_table(file, as_text=True)
    columns: Columns = {str(name): frame[name].tolist() for name in frame.columns}
    if any(map(_is_image, columns)):  # no header: the first row was taken for one
        columns = {
            f"column {number}": [re.sub(r"^column \d+$| \(\d+\)$", "", name), *cells]
            for number, (name, cells) in enumerate(columns.items(), start=1)
        }
    elif frame.empty:
        raise InputError(f"{file} has no rows. List one image a row, with its path and its labels.")
    return columns


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _mostly_images(cells: list[str]) -> bool:
    return sum(map(_is_image, cells)) > len(cells) / 2


def _path_column(columns: Columns, file: Path) -> str:
    found = [name for name, cells in columns.items() if _mostly_images(cells)]
    named = [name for name in found or columns if _PATH_COLUMN.fullmatch(column_key(name))]
    for candidates in (found, [name for name in named if column_key(name) == "path"], named):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"{file}: cannot tell which column holds the image paths ({a_few(found or columns)}). "
        "Call it 'path', and give each path, with its extension, relative to this file."
    )


def _take_splits(columns: Columns, paths: list[str], file: Path) -> list[str]:
    """Removes the column called split, or else one that holds only the names of splits."""
    names = [name for name in columns if column_key(name) == "split"] or [
        name for name, cells in columns.items() if all(cell.lower() in SPLIT_NAMES for cell in cells)
    ]
    if not names:
        return ["train"] * len(paths)
    cells = columns.pop(names[0])
    for path, cell in zip(paths, cells, strict=True):
        if cell.lower() not in SPLIT_NAMES:
            raise InputError(f"{file}: the split of {path} is {cell!r}. Use train, val or test.")
    return [SPLIT_NAMES[cell.lower()] for cell in cells]


def _not_a_task(cells: list[str]) -> str | None:
    filled = [cell for cell in cells if cell]
    distinct = set(filled)
    if len(filled) <= len(cells) / 2:
        return "it is mostly empty"
    if len(distinct) == 1 and len(filled) == len(cells):
        return "it has one value"
    if len(distinct) > max(2, 0.9 * len(filled)):
        return "nearly every row has a value of its own"
    fractional = any(is_number(cell) and not _WHOLE.fullmatch(cell) for cell in distinct)
    if fractional and is_numeric(distinct) and len(distinct) > 10:
        return "it holds measurements, not classes"
    return "it holds paths" if _mostly_images(cells) else None


def _labels(cells: list[str], paths: list[str], where: str) -> Labels:
    distinct = set(cells)
    numeric = is_numeric(distinct)
    # Among words, "none" or "NA" can be a class.
    gaps = {cell for cell in distinct if not cell or (numeric and is_missing(cell)) or cell.upper() == "#N/A"}
    if unlabelled := [path for path, cell in zip(paths, cells, strict=True) if cell in gaps]:
        raise InputError(
            f"{where} has no label for {a_few(unlabelled)}. Fill them in, or delete the rows or the column."
        )
    names = {
        cell: whole[1] if numeric and (whole := _WHOLE.fullmatch(cell)) else clean_name(cell)
        for cell in distinct
    }
    return from_names([names[cell] for cell in cells])


def _locate(cell: str, folder: str) -> str:
    """Forgives Windows separators and the other spelling of accents."""
    path = os.path.join(folder, cell)
    if os.path.exists(path):
        return path
    spellings = (unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD"))
    others = (os.path.join(folder, os.path.expanduser(spelling)) for spelling in spellings)
    return next(filter(os.path.exists, others), path)
