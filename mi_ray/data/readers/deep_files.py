"""Reads the PNG and TIFF files that Pillow cannot: colour deeper than 8 bits, floats, and many bands."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_DEPTH, _PNG_COLOR = 24, 25  # offsets in the header
_GREY_FOR_PILLOW = {("u", 1), ("b", 1), ("u", 2), ("u", 4), ("u", 8), ("u", 16), ("f", 32)}
_MIN_IS_BLACK, _ALPHAS, _ORIENTATION = 1, (1, 2), 274


class TooLargeError(Exception):
    """The file's header states more pixels than are allowed."""


@dataclass(frozen=True)
class Raster:
    values: np.ndarray  # (H, W, bands)
    has_alpha: bool = False  # as its last band
    orientation: int = 1  # as in EXIF


def read_deep(file: str | bytes, max_pixels: int, every_band: bool = False) -> Raster | None:
    """None for a file that Pillow reads rightly. With `every_band`, a fourth one is never taken for alpha."""
    with io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as content:
        start = content.read(_PNG_COLOR + 1)
    if start[:4] in _TIFF_STARTS:
        return _read_tiff(file, max_pixels, every_band)
    if (
        start[:4] != b"\x89PNG"
        or len(start) <= _PNG_COLOR
        or start[_PNG_DEPTH] != 16
        or not start[_PNG_COLOR]
    ):
        return None
    from imagecodecs import png_decode

    if int.from_bytes(start[16:20]) * int.from_bytes(start[20:24]) > max_pixels:
        raise TooLargeError
    values = png_decode(file if isinstance(file, bytes) else Path(file).read_bytes())
    return Raster(values, has_alpha=values.shape[2] in (2, 4) and not every_band)


def _read_tiff(file: str | bytes, max_pixels: int, every_band: bool) -> Raster | None:
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(file) if isinstance(file, bytes) else file) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        # Microscopes store a channel a page; so does `imwrite` with an array, whose axes it calls Q.
        is_stack = series.axes in ("CYX", "QYX")
        has_alpha = any(extra in _ALPHAS for extra in page.extrasamples[-1:])
        samples, kind = page.samplesperpixel, page.dtype.kind if page.dtype else ""
        if samples == 1:
            is_plain = (kind, page.bitspersample) in _GREY_FOR_PILLOW
        else:
            is_color = page.photometric != _MIN_IS_BLACK or (samples == 2 and has_alpha)
            is_plain = page.bitspersample == 8 and is_color and samples <= (3 if every_band else 4)
        if is_plain and not is_stack:
            return None
        source, axes = (series, series.axes) if is_stack else (page, page.axes)
        if page.imagewidth * page.imagelength > max_pixels or source.size > 4 * max_pixels:
            raise TooLargeError
        values, orientation = source.asarray(), int(page.tags.valueof(_ORIENTATION, 1))
    if values.ndim == 2:
        return Raster(values[..., None], orientation=orientation)
    is_first = axes[0] in "SC" or (axes[0] == "Q" and values.shape[0] <= values.shape[2])
    values = np.moveaxis(values, 0, 2) if is_first else values
    # Writers call any fourth band alpha, near infrared too. A true one is a mask.
    is_mask = (
        has_alpha and samples in (2, 4) and np.isin(values[..., -1], (0, values[..., -1].max())).mean() > 0.9
    )
    return Raster(values, bool(is_mask) and not every_band, orientation)
