"""Decodes a stream of images into the cache: in parallel, in order, a few at a time."""

import os
import statistics
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from PIL import ImageFile

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.readers.pixels import BadImageError, BandsError, Levels, Picture, shorter_side, to_square
from mi_ray.errors import InputError

SMALLEST_SIDE, LARGEST_OWN_SIDE = 8, 224
PROBED = 64  # images that decide the side, if it is unset
_CHUNK, _MAX_THREADS = 16, 16
_LOOK_AHEAD = 1000  # images read after a bad one, so that one refusal names several

Decoded = np.ndarray | BadImageError


@dataclass(frozen=True)
class Stream:
    pictures: Callable[[], Iterable[Picture]]  # starts again at each call
    count: int  # 0 if unknown
    name: Callable[[int], str]  # of an image, as the user knows it; with no absolute path
    where: str  # the file or folder, for errors
    are_files: bool = False


def file_stream(paths: list[str], root: str, where: str) -> Stream:
    return Stream(lambda: paths, len(paths), lambda row: os.path.relpath(paths[row], root), where, True)


def decode(stream: Stream, config: DataConfig, writer: ImageWriter) -> tuple[list[int], list[str]]:
    """Writes the images. Returns the positions of those that were skipped, and notes."""
    with _strict_pillow():
        side = config.size or _own_side(stream)
        levels = Levels.given(*config.levels) if config.levels else Levels()
        bad = _write(stream, side, config, levels, writer)
        try:
            fitted = levels.fitted()
        except BadImageError as error:
            raise InputError(f"{stream.where} cannot be used: {error}.") from None
        if (fitted.black, fitted.white) != (
            levels.black,
            levels.white,
        ):  # known only once every image has been seen
            bad = _write(stream, side, config, fitted, writer)
    notes = [
        f"The {kind} images that are not 8-bit were rescaled, with {fitted.black[kind]:g} as black and "
        f"{fitted.white[kind]:g} as white. For another scale, set data.levels=BLACK,WHITE."
        for kind in sorted(levels.peaks)
        if fitted.black[kind]
        or (kind, fitted.white[kind]) not in (("float", 1), ("float", 255), ("integer", 255))
        if not levels.is_given
    ]
    if bad:
        notes.append(f"Skipped {len(bad):,} unreadable image(s): {_some(stream, bad)}.")
    return list(bad), notes


def _own_side(stream: Stream) -> int:
    step = max(1, stream.count // PROBED) if stream.are_files else 1  # arrays cannot be skipped for free
    sides = []
    for picture in islice(stream.pictures(), 0, step * PROBED, step):
        with suppress(BadImageError):  # reported when it is decoded
            sides.append(shorter_side(picture))
    return min(max(statistics.median_low(sides or [0]), SMALLEST_SIDE), LARGEST_OWN_SIDE)


def _write(
    stream: Stream, side: int, config: DataConfig, levels: Levels, writer: ImageWriter
) -> dict[int, str]:
    def convert(picture: Picture) -> Decoded:
        try:
            return to_square(picture, side, config.crop, levels, config.bands)
        except BadImageError as error:
            return error

    writer.start(stream.count, side)
    bad: dict[int, str] = {}
    done = 0
    with closing(_in_parallel(convert, stream.pictures())) as chunks, _progress(stream.count) as show:
        for outcomes in chunks:
            for row, outcome in enumerate(outcomes, start=done):
                if isinstance(outcome, BadImageError):
                    if not stream.are_files or isinstance(outcome, BandsError):  # not one file's fault
                        raise InputError(f"{stream.where}: {stream.name(row)} cannot be used: {outcome}.")
                    bad[row] = str(outcome)
            if images := [outcome for outcome in outcomes if isinstance(outcome, np.ndarray)]:
                writer.append(np.stack(images))
            done += len(outcomes)
            show(done)
            if bad and not config.skip_bad and done > next(iter(bad)) + _LOOK_AHEAD:
                break
    if bad and not (config.skip_bad and len(writer)):
        count = f"{'at least ' if done < stream.count else ''}{len(bad):,} of {stream.count:,}"
        mend = "Mend or remove them, or set data.skip_bad=true to skip and count them."
        if len(bad) == done:
            mend = f"Check the files, and that their paths are relative to {os.path.dirname(stream.where)}."
            mend = mend if os.path.isfile(stream.where) else "Check the files."
        raise InputError(f"{stream.where}: {count} images cannot be read: {_some(stream, bad)}. {mend}")
    return bad


def _some(stream: Stream, bad: dict[int, str]) -> str:
    named = [f"{stream.name(row)} ({cause})" for row, cause in islice(bad.items(), 5)]
    return "; ".join(named) + ("; …" if len(bad) > len(named) else "")


def _in_parallel(
    convert: Callable[[Picture], Decoded], pictures: Iterable[Picture]
) -> Generator[list[Decoded], None, None]:
    """Threads suffice: Pillow decodes and resizes outside the interpreter's lock."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads, source = min(cores, _MAX_THREADS), iter(pictures)
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[list[Decoded]]] = deque()
    try:
        while chunk := list(islice(source, _CHUNK)):
            running.append(pool.submit(list, map(convert, chunk)))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _strict_pillow() -> Iterator[None]:
    """Training scripts often tell Pillow to pad truncated files with grey, which would hide them."""
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # damaged EXIF data, very large images
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


@contextmanager
def _progress(count: int) -> Iterator[Callable[[int], None]]:
    """Silent for the first second; then one line that updates, or in a log a line every 15 seconds."""
    live, start = sys.stderr.isatty(), time.monotonic()
    due, shown = 1.0, False

    def show(done: int) -> None:
        nonlocal due, shown
        elapsed = time.monotonic() - start
        if elapsed >= due or (shown and done == count):
            due, shown = elapsed + (0.2 if live else 15), True
            rest = f" of {count:,}, {elapsed / done * (count - done):.0f} s left" if count else ""
            line = f"Preparing images: {done:,}{rest}"
            print(f"\r{line:<70}" if live else line, end="" if live else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if live and shown:
            print(file=sys.stderr)
