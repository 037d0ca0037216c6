"""Builds each image set once per node, into a folder that all trials share."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.entry import META, DamagedEntryError, ImageWriter, read_entry, write_entry
from mi_ray.data.cache.use import InUse, note_use
from mi_ray.data.imageset import ImageSet
from mi_ray.errors import InputError

# Raise it whenever the same files and settings would give other pixels, labels or splits.
VERSION = 3

Builder = Callable[[ImageWriter], ImageSet]
log = logging.getLogger("mi_ray")


class LostCacheError(InputError):
    """What a trial reads from the cache is gone or damaged. A sweep makes it again."""


def cache_root() -> Path:
    """`$MI_RAY_CACHE`, else `mi-ray` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "mi-ray"
    return Path(os.environ.get("MI_RAY_CACHE") or default).expanduser().absolute()


def file_stamps(paths: Iterable[str | Path]) -> str:
    """A hash that changes when any of the files does. The change time catches `cp -p` and `touch -r`."""
    hasher = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except (OSError, ValueError):
            stamp = "unreadable"  # whoever reads the file reports it
        hasher.update(os.fsencode(path) + f"\0{stamp}\0".encode())
    return hasher.hexdigest()


def _entry_folder(name: str, key: object) -> Path:
    digest = hashlib.sha256(json.dumps([VERSION, key], sort_keys=True).encode()).hexdigest()[:20]
    return cache_root() / "images" / f"{name}-{digest}"


def cached(name: str, key: object, build: Builder) -> ImageSet:
    """The entry for `key` (all that `build` depends on, as JSON), built first if missing or damaged."""
    folder = _entry_folder(name, key)
    note_use(folder)
    try:
        return read_entry(folder)
    except DamagedEntryError:
        pass
    with _building(folder) as draft:
        try:
            return read_entry(folder)  # another process built it while this one waited
        except DamagedEntryError as damage:
            if folder.exists():
                log.warning("Building the cached images in %s again: %s.", folder, damage)
        writer = ImageWriter(draft)
        write_entry(writer, build(writer))
        return _publish(draft, folder)


def cached_by_content(name: str, build: Builder) -> ImageSet:
    """For a source that has no key but its contents: always built, and stored once."""
    with _building(_entry_folder(name, os.urandom(16).hex()), lock=False) as draft:
        writer = ImageWriter(draft)
        write_entry(writer, build(writer))
        folder = _entry_folder(name, (draft / META).read_text(encoding="utf-8"))
        with _building(folder):
            try:
                return read_entry(folder)
            except DamagedEntryError:
                return _publish(draft, folder)


@contextmanager
def _building(folder: Path, lock: bool = True) -> Iterator[Path]:
    """Holds the entry's lock, and gives an empty draft folder that never outlives the build."""
    from filelock import FileLock, Timeout

    draft, guard = folder.with_suffix(".draft"), FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            if lock:
                guard.acquire(timeout=5)
        except Timeout:
            log.warning("Waiting for another process that is preparing the same images.")
            guard.acquire()
        try:
            shutil.rmtree(draft, ignore_errors=True)  # left by a killed process
            draft.mkdir()
            with InUse(draft):
                yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            guard.release()
    except OSError as error:
        raise InputError(
            f"Cannot write the image cache in {cache_root()}: {error.strerror or error}. "
            "Free some space, lower data.size, or set MI_RAY_CACHE to a writable folder on a larger disk."
        ) from error


def _publish(draft: Path, folder: Path) -> ImageSet:
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    return read_entry(folder)


def open_prepared(config: DataConfig) -> ImageSet:
    """Opens a cache entry, or a copy of one, at `config.path`."""
    if config.path is None:
        raise InputError("data.name=prepared needs data.path: the folder of a cached image set.")
    try:
        data = read_entry(config.path)
    except DamagedEntryError as damage:
        raise LostCacheError(
            f"{config.path} is not a complete prepared image set: {damage}. Delete it if it is a copy, "
            "and run again; to read a folder of image files, set data.name=images."
        ) from None
    if config.size not in (None, data.side):
        raise InputError(
            f"data.size is {config.size}, but the images in {config.path} were prepared at {data.side}. "
            "Leave data.size unset, or prepare them again."
        )
    return data
