"""One image, in any mode or array layout, to square 8-bit RGB."""

import io
import math
import os
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mi_ray.data.readers.deep_files import Raster, TooLargeError, read_deep

Picture = str | bytes | Image.Image | np.ndarray  # a file's path or content, or an image in memory
Bands = tuple[int, ...] | None  # data.bands

MAX_PIXELS = 175_000_000  # just below Pillow's own limit, which is global and so left alone
_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TGA", "TIFF", "WEBP"}
_CHANNELS = (1, 3, 4)
_MAX_ASPECT = 16
_DEEP_MODES = ("I", "F")  # the first letter of the modes with more than 8 bits
_WHITES = {"integer": (1, 255, 4095, 65535), "float": (1, 255)}
_OVERSHOOT = 0.05  # resampling takes floats a little outside 0..1
# This and below mark a gap in a map. As an int, it crashes numpy 2.0 on big-endian unsigned pixels.
_NO_DATA = -9999.0
_ORIENTATION = 0x0112
_UNSCALED = (
    "Give pixels from 0 to 255, or floats from 0 to 1, without Normalize or other scaling: "
    "each encoder's own mean and deviation are applied later. Or set data.levels=BLACK,WHITE"
)


class BadImageError(Exception):
    """The message completes 'The image cannot be used: …'."""


class BandsError(BadImageError):
    """Not damage, which could be skipped: the user must choose among the bands."""


@dataclass
class Levels:
    """The values that stand for black and white in images that are not 8-bit.

    There is one pair for all integer images and one for all float images of a set: scaling each image
    by its own range would erase differences in brightness.
    """

    white: dict[str, float] = field(default_factory=lambda: {"integer": 65535, "float": 1})
    peaks: dict[str, list[float]] = field(default_factory=dict)  # the lowest and highest value of each image
    black: dict[str, float] = field(default_factory=lambda: {"integer": 0, "float": 0})
    is_given: bool = False
    has_arrays: bool = False  # whose odd values are a mistake, where a file's are an instrument's units

    @classmethod
    def given(cls, black: float, white: float) -> "Levels":
        return cls(dict.fromkeys(_WHITES, white), {}, dict.fromkeys(_WHITES, black), is_given=True)

    def to_uint8(self, values: np.ndarray, from_file: bool = False) -> np.ndarray:
        if values.dtype == np.uint8:
            return values
        if values.dtype == bool:
            return values.astype(np.uint8) * 255
        if values.dtype.kind not in "uif":
            raise BadImageError(f"it holds {values.dtype} values, not numbers")
        kind = "float" if values.dtype.kind == "f" else "integer"
        if from_file or self.is_given:
            known = np.isfinite(values) & (values > _NO_DATA)
            low, high = (float(values[known].min()), float(values[known].max())) if known.any() else (0, 0)
            values = np.where(known, values.astype(np.float32), self.black[kind])
        else:
            low, high, self.has_arrays = float(values.min()), float(values.max()), True
            if not (low >= -_OVERSHOOT and high < (256 if kind == "float" else 65536)):  # also true for NaN
                raise BadImageError(f"its values run from {low:.4g} to {high:.4g}. {_UNSCALED}")
        self.peaks.setdefault(kind, []).extend((low, high))  # one atomic step, for threads
        scaled = (values.astype(np.float32) - self.black[kind]) * (
            255 / (self.white[kind] - self.black[kind])
        )
        return np.rint(scaled).clip(0, 255).astype(np.uint8)

    def fitted(self) -> "Levels":
        """The levels that suit the values seen so far. Cameras often store 12 bits in 16."""
        if self.is_given:
            return self
        white, black = dict(self.white), dict(self.black)
        for kind, peaks in self.peaks.items():
            low, peak = min(peaks), max(peaks)
            is_odd = kind == "float" and 1 + _OVERSHOOT < peak <= 16
            if is_odd and self.has_arrays:
                raise BadImageError(f"the largest pixel value is {peak:.4g}. {_UNSCALED}")
            if is_odd or low < -_OVERSHOOT or peak >= _WHITES[kind][-1] + 1:
                black[kind] = low if low < -_OVERSHOOT else 0
                white[kind] = peak if peak > black[kind] else black[kind] + 1
            else:
                white[kind] = next(
                    (top for top in _WHITES[kind] if peak <= top + _OVERSHOOT), _WHITES[kind][-1]
                )
        return Levels(white, {}, black)


def shorter_side(picture: Picture) -> int:
    if isinstance(picture, np.ndarray):
        return min(_bands_last(picture).shape[:2])
    if isinstance(picture, Image.Image):
        return min(picture.size)
    if raster := _deep(picture, None):
        return min(raster.values.shape[:2])
    with _open(picture) as image:
        return min(image.size)


def _bands_last(values: np.ndarray) -> np.ndarray:
    if values.size == 0 or values.ndim not in (2, 3):
        raise BadImageError(f"its shape is {values.shape}. Give images as (H, W), (H, W, C) or (C, H, W)")
    if values.ndim == 2:
        return values[..., None]
    first, last = values.shape[0], values.shape[2]
    is_first = last not in _CHANNELS and (first in _CHANNELS or first < last)
    return values.transpose(1, 2, 0) if is_first else values


def _chosen(values: np.ndarray, bands: Bands) -> np.ndarray:
    """(H, W, C) to (H, W) or (H, W, 3). Two bands become red and green."""
    count = values.shape[2]
    if (count > 3 and bands is None) or (bands and max(bands) >= count):
        raise BandsError(
            f"it has {count} band{'s' * (count > 1)}, in the shape {values.shape}. Choose one or three of 0 to "
            f"{count - 1}, such as data.bands={'0,1,2' if count > 2 else 0}"
        )
    values = values if bands is None else values[..., list(bands)]
    if values.shape[2] == 2:
        return np.dstack([values, np.zeros_like(values[..., 0])])
    return values[..., 0] if values.shape[2] == 1 else values


def channels_last(values: np.ndarray, bands: Bands = None) -> np.ndarray:
    """(H, W), (H, W, C) or (C, H, W) to (H, W) or (H, W, 3). Unless chosen, a fourth channel is dropped."""
    values = _bands_last(values)
    return _chosen(values[..., :3] if values.shape[2] == 4 and bands is None else values, bands)


def to_square(picture: Picture, side: int, crop: float, levels: Levels, bands: Bands = None) -> np.ndarray:
    """uint8 (side, side, 3): the shorter side is resized to side / crop, and the centre is kept."""
    scaled = math.floor(side / crop)
    if isinstance(picture, np.ndarray):
        values = levels.to_uint8(channels_last(picture, bands))
        if values.shape[:2] == (side, side) and scaled == side:
            return values if values.ndim == 3 else np.stack([values] * 3, axis=2)
        return _resized(Image.fromarray(values).convert("RGB"), side, scaled)
    try:
        if isinstance(picture, Image.Image):
            square = _resized(_upright_rgb(picture, levels), side, scaled)
        elif raster := _deep(picture, bands):
            return _resized(_upright_rgb(_eight_bit(raster, levels, bands), levels), side, scaled)
        else:
            with _open(picture) as image:
                image.draft(
                    None, (3 * scaled, 3 * scaled)
                )  # a large JPEG decodes many times faster when reduced
                square = _resized(_upright_rgb(image, levels), side, scaled)
        return square if bands is None else to_square(square, side, 1, levels, bands)
    except (BadImageError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise BadImageError(str(error) or type(error).__name__) from None


def _too_large() -> BadImageError:
    return BadImageError(f"it has more than {MAX_PIXELS:,} pixels; shrink it or cut it into tiles")


def _deep(file: str | bytes, bands: Bands) -> Raster | None:
    if isinstance(file, str) and not os.path.isfile(file):
        raise BadImageError("there is no such file")
    try:
        return read_deep(file, MAX_PIXELS, every_band=bands is not None)
    except TooLargeError:
        raise _too_large() from None
    except MemoryError:
        raise
    except Exception as error:
        raise BadImageError(getattr(error, "strerror", None) or f"it is damaged: {error}") from None


def _eight_bit(raster: Raster, levels: Levels, bands: Bands) -> Image.Image:
    colors = raster.values[..., :-1] if raster.has_alpha else raster.values
    image = Image.fromarray(levels.to_uint8(_chosen(colors, bands), from_file=True))
    if raster.has_alpha and (opaque := raster.values[..., -1].max()):
        image.putalpha(Image.fromarray(np.rint(raster.values[..., -1] / opaque * 255).astype(np.uint8)))
    image.getexif()[_ORIENTATION] = raster.orientation
    return image


def _open(file: str | bytes) -> Image.Image:
    Image.init()
    try:
        image = Image.open(
            io.BytesIO(file) if isinstance(file, bytes) else file,
            formats=[name for name in Image.ID if name in _FORMATS],
        )
    except Image.DecompressionBombError:
        raise _too_large() from None
    except UnidentifiedImageError:
        raise BadImageError("it is empty, damaged or not an image") from None
    except Exception as error:
        raise BadImageError(getattr(error, "strerror", None) or str(error)) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise _too_large()
    return image


def _upright_rgb(image: Image.Image, levels: Levels) -> Image.Image:
    image.load()
    if image.getexif().get(_ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(_DEEP_MODES):  # Pillow's own conversion would clip these to white
        image = Image.fromarray(levels.to_uint8(np.asarray(image), from_file=True))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getbbox():  # wholly transparent: the channel is just unused
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _resized(image: Image.Image, side: int, scaled: int) -> np.ndarray:
    """The same pixels as torchvision's Resize, then CenterCrop."""
    shorter = min(image.size)
    if max(image.size) > _MAX_ASPECT * shorter:  # enlarging all of a thin strip could fill the memory
        image = _centre(image, *(min(length, _MAX_ASPECT * shorter) for length in image.size))
    size = (scaled * image.width // shorter, scaled * image.height // shorter)
    return np.asarray(_centre(image.resize(size, Image.Resampling.BICUBIC), side, side))


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
