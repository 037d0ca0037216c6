"""Marks a folder of the cache as in use, so that `mi-ray cache --clear` leaves it."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

MARK = ".in-use"  # a file, since a network file system does not pass on a folder's lock


def note_use(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


class InUse:
    """A shared lock, held until this is closed or collected, or its process dies."""

    def __init__(self, folder: Path) -> None:
        self._release: weakref.finalize | None = None
        with suppress(OSError):  # a folder that is read-only, or has no locks, is still good to read
            descriptor = os.open(folder / MARK, os.O_RDONLY | os.O_CREAT, 0o666)
            self._release = weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        note_use(folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._release:
            self._release()


@contextmanager
def unless_in_use(folder: Path) -> Iterator[bool]:
    """Whether nobody uses the folder. If so, nobody starts to within this."""
    try:
        mark = (folder / MARK).open("r+b")
    except OSError:
        mark = None
    with mark or nullcontext():
        is_free = True
        try:
            if mark:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            is_free = not isinstance(error, BlockingIOError)
        yield is_free
