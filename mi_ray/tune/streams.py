"""Standard output and error that no trial can fail on: the reader may leave, or the terminal close."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null == descriptor:
        os.set_inheritable(null, True)
    else:
        os.dup2(null, descriptor)
        os.close(null)


class _Forgiving:
    """Once a stream fails, all that is written to it is discarded, also by native code and child processes."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _Forgiving(found) if name == "buffer" else found

    def _try(self, action: Callable[..., object], *content: Any) -> None:
        if getattr(self._stream, "closed", False):
            return
        try:
            action(*content)
        except OSError:
            with suppress(OSError):
                _discard(self._stream.fileno())
                self._stream.flush()  # or what it still holds would fail the exit

    def write(self, content: Any) -> int:
        self._try(self._stream.write, content)
        return len(content)

    def writelines(self, lines: Iterable[Any]) -> None:
        self._try(self._stream.writelines, lines)

    def flush(self) -> None:
        self._try(self._stream.flush)

    close = flush  # the stream is not a plug-in's to close


@contextmanager
def forgiving_streams(output: bool = True) -> Iterator[None]:
    """`output` is false for a command whose result is what it prints: losing that must stay an error."""
    with ExitStack() as stack:
        for descriptor in (1, 2):
            try:
                os.fstat(descriptor)
            except OSError:  # closed from the start: the next file to be opened would receive its text
                _discard(descriptor)
        for stream, redirect in [(sys.stderr, redirect_stderr), *[(sys.stdout, redirect_stdout)] * output]:
            forgiving: Any = _Forgiving(stream or stack.enter_context(open(os.devnull, "w")))
            stack.enter_context(redirect(forgiving))
            stack.callback(forgiving.flush)
        yield
