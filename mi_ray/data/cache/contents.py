"""What the cache holds, and clearing it."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from mi_ray.data.cache.building import cache_root
from mi_ray.data.cache.entry import ENTRY_NAME, META
from mi_ray.data.cache.use import unless_in_use

# Folder -> the names that we give its items, and what they are. MI_RAY_CACHE may hold a user's files too.
_KINDS = {
    "images": (rf"{ENTRY_NAME}(\.draft)?", "decoded images"),
    "received": (r"[0-9a-f]{16}", "files from a cluster's driver"),
    "plugins": (r"[0-9a-f]{20}", "a sweep's plug-in code"),
    "encoders": (r"[0-9a-f]{20}", "an encoder from remote results"),
    "text": (r"[0-9a-f]{20}\.npy", "embedded text"),
    ".": (r"timm-.+-names\.json", "timm's list of names"),
}


@dataclass(frozen=True)
class CachedItem:
    name: str  # its path within the cache
    holds: str
    bytes: int
    unused_days: float
    in_use: bool


@contextmanager
def _unless_busy(path: Path) -> Iterator[bool]:
    """Whether nobody reads or builds the item."""
    lock = path.with_suffix(".lock")
    try:
        building = FileLock(lock, timeout=0).acquire() if lock.exists() else nullcontext()
    except Timeout:
        yield False
        return
    with building, unless_in_use(path) as is_free:
        yield is_free


def _described(path: Path, holds: str) -> CachedItem:
    with suppress(OSError, ValueError, KeyError, TypeError):
        holds = str(json.loads((path / META).read_bytes())["source"])
    size = sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())
    days = max(time.time() - path.stat().st_mtime, 0) / 86400
    with _unless_busy(path) as is_free:
        return CachedItem(path.relative_to(cache_root()).as_posix(), holds, size, days, not is_free)


def cached_items() -> list[CachedItem]:
    """The largest first."""
    items = []
    for folder, (pattern, holds) in _KINDS.items():
        for path in (cache_root() / folder).glob("*"):
            if re.fullmatch(pattern, path.name) and not path.is_symlink():
                with suppress(FileNotFoundError):  # a draft that has just been finished
                    items.append(_described(path, holds))
    return sorted(items, key=lambda item: (-item.bytes, item.name))


def remove_item(item: CachedItem) -> CachedItem:
    """The item, marked as in use if it is, and so has stayed."""
    path = cache_root() / item.name
    with _unless_busy(path) as is_free, suppress(FileNotFoundError):
        if is_free and path.is_dir():
            shutil.rmtree(path, ignore_errors=True)  # on NFS, the mark stays for as long as it is open
        elif is_free:
            path.unlink()
    if is_free and path.exists():
        shutil.rmtree(path)
    return replace(item, in_use=not is_free)
