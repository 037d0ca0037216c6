"""Images in .npz files, read one at a time so that a file may be larger than memory."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from mi_ray.config.data import DataConfig
from mi_ray.data.imageset import SPLIT_NAMES, SPLITS
from mi_ray.data.readers.assembly import Listing
from mi_ray.data.readers.decoding import Stream
from mi_ray.data.readers.folders import files_named
from mi_ray.data.readers.label_arrays import joined_groups, joined_labels
from mi_ray.data.readers.labels import ONLY_TASK, a_few, class_names
from mi_ray.data.readers.pixels import MAX_PIXELS
from mi_ray.errors import InputError, unknown

# Keys of images and labels, and their split: ours, then MedMNIST's and Keras's.
_LAYOUTS = [
    [("images", "labels", "train")],
    [(f"{split}_images", f"{split}_labels", split) for split in SPLITS],
    [(f"x_{split}", f"y_{split}", split) for split in SPLITS],
]
_MAX_WHOLE_BYTES = 2**31  # of an array that cannot be streamed
_HOW_TO_SAVE = "Save it with numpy.savez(FILE, images=…, labels=…), from plain arrays."


@dataclass(frozen=True)
class _Part:
    file: Path
    key: str
    split: str
    shape: tuple[int, ...]
    labels: np.ndarray | None
    classes: list[str] | None
    groups: np.ndarray | None


def find_npz(folder: Path) -> dict[str, Path] | None:
    """The files of a folder with train.npz and, if it has them, val.npz and test.npz."""
    files = {SPLIT_NAMES.get(file.stem.lower()): file for file in files_named(folder, (".npz",))}
    return {split: files[split] for split in SPLITS if split in files} if "train" in files else None


def list_npz(files: dict[str, Path], where: Path, title: str, config: DataConfig | None = None) -> Listing:
    config, notes = config or DataConfig(), list[str]()
    parts = [part for split, file in files.items() for part in _parts(file, split, config, notes)]
    tasks = {}
    if _has_labels(parts[0]):
        for part in [part for part in parts if not _has_labels(part)]:
            notes.append(
                f"The {part.split} images in {part.file.name} have no labels, so they were left out."
            )
            parts = [other for other in parts if other is not part]
        arrays = [part.labels for part in parts if part.labels is not None]
        classes = [part.classes or parts[0].classes for part in parts]
        task = config.labels[0] if config.labels else ONLY_TASK
        if labels := joined_labels(arrays, classes, config.kind_of(0), str(where), task):
            tasks[task] = labels
    elif any(map(_has_labels, parts)):
        notes.append("The training images have no labels, so all images count as unlabelled.")
    grouped = [part.groups for part in parts if part.groups is not None]
    groups = joined_groups(grouped, config.group) if config.group else None
    ends = np.cumsum([part.shape[0] for part in parts])

    def name(row: int) -> str:
        index = int(np.searchsorted(ends, row, side="right"))
        return f"{parts[index].key}[{row - ends[index] + parts[index].shape[0]}] of {parts[index].file.name}"

    stream = Stream(
        lambda: (image for part in parts for image in _images(part)), int(ends[-1]), name, str(where)
    )
    given = [part.split for part in parts for _ in range(part.shape[0])]
    return Listing(stream, tasks, given, title, list(dict.fromkeys(notes)), groups)


def _has_labels(part: _Part) -> bool:
    return part.labels is not None and not (part.labels.dtype.kind in "if" and (part.labels == -1).all())


def _beside(name: str, split: str, keys: list[str], setting: str, file: Path) -> str:
    """The array that a setting names: `patient`, or in a file of several splits `train_patient`."""
    for key in (f"{split}_{name}", f"{name}_{split}", name):
        if key in keys:
            return key
    raise InputError(f"{setting}: {unknown(f'array in {file}', name, keys)}")


def _one_a_row(archive: zipfile.ZipFile, key: str, count: int, file: Path) -> np.ndarray:
    values = _whole(archive, key, file)
    if values.shape[:1] != (count,):
        raise InputError(
            f"{file} has {count:,} images but {key} of shape {values.shape}. Give each image one."
        )
    return values


def _group_notes(keys: list[str], layout: list[tuple[str, str, str]]) -> list[str]:
    from mi_ray.tables.identifiers import is_group_name

    others = set(keys) - {key for row in layout for key in row}
    names = sorted({re.sub("^(train|val|test)_|_(train|val|test)$", "", key) for key in others})
    return [
        f"The array {name!r} looks like groups. A group on both sides of a split flatters every result. "
        f"Set data.group={name} to keep each whole."
        for name in names
        if is_group_name(name) or is_group_name(name.removesuffix("s"))
    ]


def _parts(file: Path, split: str, config: DataConfig, notes: list[str]) -> list[_Part]:
    with _archive(file) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
        layout = next((layout for layout in _LAYOUTS if layout[0][0] in keys), None)
        if layout is None:
            raise InputError(f"{file} has no array called 'images', only: {a_few(keys)}. {_HOW_TO_SAVE}")
        classes = (
            class_names(_whole(archive, "classes", file).ravel().tolist()) if "classes" in keys else None
        )
        parts = []
        for key, label_key, own_split in (row for row in layout if row[0] in keys):
            with archive.open(f"{key}.npy") as member:
                shape, _, _ = _header(member, key, file)
            if len(shape) not in (3, 4) or 0 in shape or math.prod(shape[1:]) > 4 * MAX_PIXELS:
                raise InputError(
                    f"{file}: {key!r} has the shape {shape}. Give (N, H, W, 3), (N, 3, H, W) or (N, H, W), "
                    f"with at least one image, of at most {MAX_PIXELS:,} pixels."
                )
            if config.labels:
                label_key = _beside(config.labels[0], own_split, keys, "data.labels", file)
            labels = _one_a_row(archive, label_key, shape[0], file) if label_key in keys else None
            group_key = config.group and _beside(config.group, own_split, keys, "data.group", file)
            groups = _one_a_row(archive, group_key, shape[0], file) if group_key else None
            if labels is None and (others := sorted(set(keys) - {row[0] for row in layout})):
                notes.append(f"{file.name} has no array called {label_key!r}; not read: {a_few(others)}.")
            if len(shape) == 4 and 4 in (shape[1], shape[3]) and shape[3] not in (1, 3) and not config.bands:
                notes.append(
                    f"Only the first three of the four channels in {file.name} were used (data.bands)."
                )
            own_split = split if len(layout) == 1 else own_split
            parts.append(_Part(file, key, own_split, shape, labels, classes, groups))
        notes += [] if config.group or len(keys) < 3 else _group_notes(keys, layout)
        return parts


def _images(part: _Part) -> Iterator[np.ndarray]:
    with _archive(part.file) as archive, archive.open(f"{part.key}.npy") as member:
        shape, column_major, dtype = _header(member, part.key, part.file)
        if column_major:  # no image lies in one piece
            yield from _whole(archive, part.key, part.file)
            return
        for _ in range(shape[0]):
            yield np.frombuffer(member.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])


def _whole(archive: zipfile.ZipFile, key: str, file: Path) -> np.ndarray:
    with archive.open(f"{key}.npy") as member:
        shape, column_major, dtype = _header(member, key, file)
        if math.prod(shape) * dtype.itemsize > _MAX_WHOLE_BYTES:
            mend = (
                "Save numpy.ascontiguousarray of it, which can be streamed." if column_major else _HOW_TO_SAVE
            )
            raise InputError(f"{file}: {key!r}, of shape {shape}, is too large to read at once. {mend}")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _header(member: IO[bytes], key: str, file: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = np.lib.format.read_magic(member) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, column_major, dtype = read(member)
    if dtype.hasobject:
        raise InputError(
            f"{file}: {key!r} holds pickled Python objects, which are never loaded. {_HOW_TO_SAVE} "
            "For text use .astype(str); for images of mixed sizes, use a folder."
        )
    return shape, column_major, dtype


@contextmanager
def _archive(file: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} is damaged or not an .npz file ({error}). {_HOW_TO_SAVE}") from None
