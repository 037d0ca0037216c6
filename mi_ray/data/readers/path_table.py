"""A table that lists images by path or by id, and Hugging Face's `metadata.csv` among the images."""

import json
import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mi_ray.config.data import DataConfig
from mi_ray.data.readers.assembly import Listing
from mi_ray.data.readers.decoding import file_stream
from mi_ray.data.readers.folders import IMAGE_SUFFIXES, Folder, folder_names, list_folder
from mi_ray.data.readers.image_ids import FileIndex
from mi_ray.data.readers.label_columns import Columns, mostly_images, read_annotations, take_splits
from mi_ray.data.readers.labels import a_few
from mi_ray.errors import InputError
from mi_ray.tables.stored import tidy_frame
from mi_ray.tables.table import column_key, read_table

_PATH_COLUMN = re.compile(r"((image|img|file)_?)?(path|file|file_?name|name)?")


def list_table(file: Path, config: DataConfig | None = None) -> Listing:
    config, columns = config or DataConfig(), _read_columns(file)
    folder = os.path.normpath(os.path.join(file.parent, os.path.expanduser(config.image_folder or "")))
    index = FileIndex(folder, file)
    has_header = not all(name.startswith("column ") for name in columns)
    cells = columns.pop(_path_column(columns, file, index))
    if "" in cells:
        raise InputError(f"{file}: row {cells.index('') + 1} has no path. Fill it in, or delete the row.")
    given = take_splits(columns, cells, file) or ["train"] * len(cells)
    paths = [_locate(cell, folder) for cell in cells]
    if not any(map(os.path.isfile, paths)):
        paths = [found or path for found, path in zip(index.locate(cells, given), paths, strict=True)]
    found = read_annotations(columns, given, config, file, folder_names(paths), has_header=has_header)
    stream = file_stream(paths, str(file.parent), str(file))
    return Listing(stream, found.tasks, given, file.name, found.notes, found.groups)


def list_with_metadata(
    root: Folder, splits: dict[str, Folder], tables: list[Path], config: DataConfig
) -> Listing:
    """The tables' labels count above folder names. An image that no table lists is unlabelled."""
    rows: dict[str, dict[str, object]] = {}
    for table in tables:
        columns = _read_columns(table)
        cells = columns.pop(_path_column(columns, table, FileIndex(str(table.parent), table)))
        for row, cell in enumerate(cells):
            path = os.path.normpath(_locate(cell, str(table.parent)))
            rows[path] = {name: column[row] for name, column in columns.items()}
    paths = [path for folder in splits.values() for path in folder.all_files()]
    given = [split for split, folder in splits.items() for _ in folder.all_files()]
    names = dict.fromkeys(name for row in rows.values() for name in row)
    listed = [rows.pop(os.path.normpath(path), {}) for path in paths]
    if rows and not config.skip_bad:
        raise InputError(
            f"{tables[0]} lists {len(rows):,} image(s) that are not there: {a_few(map(os.path.basename, rows))}. "
            "Give each path relative to its table, or set data.skip_bad=true to skip them."
        )
    columns = {name: [row.get(name, "") for row in listed] for name in names}
    given = (take_splits(columns, paths, tables[0]) if len(splits) == 1 and all(listed) else None) or given
    found = read_annotations(columns, given, config, tables[0], folder_names(paths))
    notes = found.notes + [f"Skipped {len(rows):,} listed image(s) that are not there."] * bool(rows)
    title, by_folder = os.path.basename(root.path), list_folder(root, os.path.basename(root.path))
    is_asked = config.labels is not None or bool(config.label_kind)
    if not is_asked and by_folder.tasks and all(task.kind == "measurement" for task in found.tasks.values()):
        row_of = {path: row for row, path in enumerate(paths)}
        order = [row_of[str(path)] for path in by_folder.stream.pictures()]
        groups = None if found.groups is None else found.groups[order]
        return replace(by_folder, notes=by_folder.notes + notes, groups=groups)
    if by_folder.tasks and not is_asked:
        notes.append(f"The labels are those of {tables[0].name}. For the folders', set data.labels=folder.")
    return Listing(file_stream(paths, root.path, root.path), found.tasks, given, title, notes, found.groups)


def _read_columns(file: Path) -> Columns:
    frame = _read_json_lines(file) if file.suffix == ".jsonl" else read_table(file, as_text=True)
    columns: Columns = {str(name): frame[name].tolist() for name in frame.columns}
    if any(name.lower().endswith(IMAGE_SUFFIXES) for name in columns):  # no header: a row was taken for one
        columns = {
            f"column {number}": [re.sub(r"^column \d+$| \(\d+\)$", "", name), *cells]
            for number, (name, cells) in enumerate(columns.items(), start=1)
        }
    elif frame.empty:
        raise InputError(f"{file} has no rows. List one image a row, with its path and its labels.")
    return columns


def _read_json_lines(file: Path) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(
            [dict(json.loads(line)) for line in file.read_bytes().splitlines() if line.strip()]
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is not one JSON object a line ({error}). Mend it.") from None
    return tidy_frame(frame, file, as_text=True)


def _path_column(columns: Columns, file: Path, index: FileIndex) -> str:
    found = [name for name, cells in columns.items() if mostly_images(cells)]
    named = [name for name in found or columns if _PATH_COLUMN.fullmatch(column_key(name))]
    exact = [name for name in named if column_key(name) in ("path", "file_name")]
    for candidates in (found, exact, [] if found else index.id_columns(columns), named):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"{file}: cannot tell which column names the images ({a_few(found or columns)}). Call it 'path', and "
        "give paths relative to this file, or the names of files in a folder beside it (data.image_folder)."
    )


def _locate(cell: str, folder: str) -> str:
    """Forgives Windows separators and the other spelling of accents."""
    path = os.path.join(folder, cell)
    if os.path.exists(path):
        return path
    spellings = (unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD"))
    others = (os.path.join(folder, os.path.expanduser(spelling)) for spelling in spellings)
    return next(filter(os.path.exists, others), path)
