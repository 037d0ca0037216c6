"""Errors that point at the user's own line."""

import dis
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mi_ray.plugins.plugin import Plugin, is_users_file


class UserCodeError(RuntimeError):
    """A user's method failed. The message begins with the file and the line."""


class ReturnError(UserCodeError):
    """A function, or a module's `forward`, returned the wrong thing."""

    def __init__(self, culprit: Any, problem: str) -> None:
        function = inspect.unwrap(getattr(culprit, "forward", culprit))
        if (code := getattr(function, "__code__", None)) is None:
            super().__init__(f"{culprit!r} {problem}")
            return
        returns = [each.positions for each in dis.get_instructions(code) if each.opname.startswith("RETURN_")]
        line = max((place.lineno or 0 for place in returns if place), default=code.co_firstlineno)
        super().__init__(f"{Path(code.co_filename).name}, line {line}: {code.co_qualname} {problem}")


@contextmanager
def blaming(plugin: object) -> Iterator[None]:
    """Names the last line of the user's that an error passed through. Running out of memory stays as it is."""
    try:
        yield
    except (Exception, SystemExit) as error:
        is_the_machine_s = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        if not isinstance(plugin, Plugin) or is_the_machine_s or isinstance(error, UserCodeError):
            raise
        frames, files = traceback.extract_tb(error.__traceback__), set(map(str, plugin.sources().values()))
        own = [frame for frame in frames if frame.filename in files]
        if not (own := own or [frame for frame in frames if is_users_file(frame.filename)]):
            raise
        place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}, in {own[-1].name}"
        raise UserCodeError(f"{place}: {type(error).__name__}: {error}") from error
