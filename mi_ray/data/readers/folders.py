"""Finds the images in a folder, and reads classes and splits from its layout."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mi_ray.config.data import DataConfig
from mi_ray.data.imageset import SPLIT_NAMES, SPLITS, ImageSet
from mi_ray.data.readers.assembly import Listing, open_listed
from mi_ray.data.readers.decoding import file_stream
from mi_ray.data.readers.labels import ONLY_TASK, a_few, clean_name, from_names
from mi_ray.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".tga"),
)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
MAX_DEPTH = 32
_UNREAD_IMAGES = (".heic", ".heif", ".jxl", ".dcm", ".svg", ".psd", ".exr", ".dng", ".cr2", ".nef", ".arw")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found")


@dataclass
class Folder:
    path: str
    files: list[str] = field(default_factory=list)  # the images directly in it
    children: dict[str, "Folder"] = field(default_factory=dict)  # those that hold an image
    unread: Counter[str] = field(default_factory=Counter)  # images of other formats, at any depth

    def all_files(self) -> list[str]:
        return self.files + [file for child in self.children.values() for file in child.all_files()]


def scan(path: str, only: Collection[str] | None = None, above: tuple[str, ...] = ()) -> Folder:
    """Follows links, but not round a circle. `only` names the class folders to enter."""
    folder, real = Folder(path), os.path.realpath(path)
    if real in above:
        return folder
    if len(above) > MAX_DEPTH:
        raise InputError(f"{path} is more than {MAX_DEPTH} folders deep. Move the images nearer the top.")
    try:
        with os.scandir(path) as found:
            entries = sorted(found, key=lambda entry: (clean_name(entry.name), entry.name))
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        suffix = os.path.splitext(entry.name)[1].lower()
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            is_split = entry.name.lower() in SPLIT_NAMES
            if only is None or is_split or entry.name in only:
                child = scan(entry.path, only if is_split else None, (*above, real))
                folder.unread += child.unread
                if child.files or child.children:
                    folder.children[entry.name] = child
        elif suffix in IMAGE_SUFFIXES:
            folder.files.append(entry.path)
        elif suffix in _UNREAD_IMAGES:
            folder.unread[suffix] += 1
        elif entry.is_symlink() and not os.path.exists(entry):  # may stand for a whole class
            folder.unread["broken link"] += 1
    return folder


def files_named(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    return sorted(path for path in paths if path.suffix.lower() in suffixes and path.is_file())


def list_folder(root: Folder, title: str) -> Listing:
    """Class folders or a flat folder, each with or without split folders above."""
    notes = []
    unread = a_few(f"{count:,} {kind}" for kind, count in sorted(root.unread.items()))
    if not (root.files or root.children):
        others = f" It has files that are not read ({unread}): convert them to PNG or JPEG." if unread else ""
        raise InputError(
            f"There are no images in {root.path}.{others} Give a folder of images or of class folders, "
            "an .npz file, or a CSV of paths."
        )
    if unread:
        notes.append(f"Files that cannot be read as images were left out: {unread}.")
    splits = split_folders(root, notes)
    found = {split: _classes_in(folder, root, notes) for split, folder in splits.items()}
    names = set(found["train"])
    labelled = len(names) > 1
    for split in [split for split in found if labelled and len(found[split]) == 1]:
        if not names & set(found[split]):
            notes.append(f"{_name(splits[split], root)} has no class folders, so it was left out.")
            del found[split]
    if not labelled and any(len(classes) > 1 for classes in found.values()):
        notes.append("The training images have no class folders, so all images count as unlabelled.")
    if not labelled and (tables := files_named(Path(root.path), TABLE_SUFFIXES)):
        notes.append(f"No labels were found. If {tables[0].name} holds them, give that file as the path.")

    paths: list[str] = []
    labels: list[str] = []
    given: list[str] = []
    for split, classes in found.items():
        for name, files in classes.items():
            paths += files
            labels += [name] * len(files)
            given += [split] * len(files)
    tasks = {ONLY_TASK: from_names(labels)} if labelled else {}
    return Listing(file_stream(paths, root.path, root.path), tasks, given, title, notes)


def open_listing(listing: Listing, config: DataConfig) -> ImageSet:
    """For a listing of files, which is made afresh each time so that added and changed files are noticed."""
    tasks = [
        [task, labels.names, labels.notes, labels.numbers.tolist()] for task, labels in listing.tasks.items()
    ]
    groups = None if listing.groups is None else listing.groups.tolist()
    facts = [tasks, listing.given, listing.title, listing.notes, groups]
    key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
    return open_listed(map(str, listing.stream.pictures()), config, lambda: listing, key)


def _name(folder: Folder, root: Folder) -> str:
    return f"{os.path.relpath(folder.path, os.path.dirname(root.path))}/"


def folder_names(paths: Iterable[object]) -> list[str]:
    return [os.path.basename(os.path.dirname(str(path))) for path in paths]


def split_folders(top: Folder, notes: list[str]) -> dict[str, Folder]:
    while len(top.children) == 1 and not top.files:  # as left by unpacking an archive
        [top] = top.children.values()
    named: dict[str, Folder] = {}
    for name, child in top.children.items():
        if (split := SPLIT_NAMES.get(name.lower())) and named.setdefault(split, child) is not child:
            raise InputError(f"{named[split].path} and {child.path} are both the {split} split. Keep one.")
    if len(named) > 1 and "train" not in named:
        raise InputError(
            f"{top.path} has held-out folders but no train/. Add it, or give one of them as the path."
        )
    if "train" not in named or (len(named) == 1 and not named["train"].children):  # a class of trains
        if len(named) == 1 and (lone := next(iter(named.values()))).children:
            raise InputError(
                f"{lone.path} looks like a split, but there is no train/ beside it. Add or rename one."
            )
        return {"train": top}
    others = [f"{name}/" for name in top.children if name.lower() not in SPLIT_NAMES]
    if others := others + [os.path.basename(file) for file in top.files]:
        notes.append(f"Images outside the split folders were left out: {a_few(others)}.")
    return {split: named[split] for split in SPLITS if split in named}


def _classes_in(folder: Folder, root: Folder, notes: list[str]) -> dict[str, list[str]]:
    """Class name -> files; a flat folder is the one class ''. If it is both, most of the images decide."""
    while len(folder.children) == 1 and not folder.files:
        [(name, child)] = folder.children.items()
        if name.lower() not in ("images", "data", os.path.basename(folder.path).lower()):
            break
        folder = child  # as in train/train/cat
    classes: dict[str, list[str]] = {}
    for name, child in folder.children.items():
        classes.setdefault(clean_name(name), []).extend(child.all_files())
    if len(folder.files) >= sum(map(len, classes.values())):
        if classes:
            notes.append(f"{_name(folder, root)} was read as a flat folder, without {a_few(classes)}.")
        return {"": folder.files}
    if folder.files:
        loose = a_few(map(os.path.basename, folder.files))
        notes.append(f"Images in {_name(folder, root)} that are in no class folder were left out: {loose}.")
    inner = {tuple(child.children) for child in folder.children.values()}
    if len(classes) > 1 and len(inner) == 1 and len(shared := inner.pop()) > 1:
        notes.append(
            f"The classes are the folders {a_few(classes)}, each of which holds {a_few(shared)}. "
            "If those are the classes, give one of the outer folders as the path."
        )
    return classes
