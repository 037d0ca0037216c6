"""One image, in any mode or array layout, to square 8-bit RGB."""

import math
import os
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

Picture = str | Image.Image | np.ndarray  # a file's path, or an image in memory

MAX_PIXELS = 175_000_000  # just below Pillow's own limit, which is global and so left alone
_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TGA", "TIFF", "WEBP"}
_CHANNELS = (1, 3, 4)
_MAX_ASPECT = 16
_DEEP_MODES = ("I", "F")  # the first letter of the modes with more than 8 bits
_WHITES = {"integer": (1, 255, 4095, 65535), "float": (1, 255)}
_OVERSHOOT = 0.05  # resampling takes floats a little outside 0..1
_UNSCALED = (
    "Give pixels from 0 to 255, or floats from 0 to 1, without Normalize or other scaling: "
    "each encoder's own mean and deviation are applied later"
)


class BadImageError(Exception):
    """The message completes 'The image cannot be used: …'."""


@dataclass
class Levels:
    """The value that stands for white in images that are not 8-bit.

    There is one for all integer images and one for all float images of a set: scaling each image
    by its own range would erase differences in brightness.
    """

    white: dict[str, float] = field(default_factory=lambda: {"integer": 65535, "float": 1})
    peaks: dict[str, list[float]] = field(default_factory=dict)

    def to_uint8(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return values
        if values.dtype == bool:
            return values.astype(np.uint8) * 255
        if values.dtype.kind not in "uif":
            raise BadImageError(f"it holds {values.dtype} values, not numbers")
        kind = "float" if values.dtype.kind == "f" else "integer"
        low, high = float(values.min()), float(values.max())
        if not (low >= -_OVERSHOOT and high < (256 if kind == "float" else 65536)):  # also true for NaN
            raise BadImageError(f"its values run from {low:.4g} to {high:.4g}. {_UNSCALED}")
        self.peaks.setdefault(kind, []).append(high)  # one atomic step, for threads
        return np.rint(values.astype(np.float32) * (255 / self.white[kind])).clip(0, 255).astype(np.uint8)

    def fitted(self) -> "Levels":
        """The whites that suit the values seen so far. Cameras often store 12 bits in 16."""
        white = dict(self.white)
        for kind, peaks in self.peaks.items():
            peak = max(peaks)
            if kind == "float" and 1 + _OVERSHOOT < peak <= 16:
                raise BadImageError(f"the largest pixel value is {peak:.4g}. {_UNSCALED}")
            white[kind] = next((top for top in _WHITES[kind] if peak <= top + _OVERSHOOT), _WHITES[kind][-1])
        return Levels(white)


def shorter_side(picture: Picture) -> int:
    if isinstance(picture, np.ndarray):
        return min(channels_last(picture).shape[:2])
    if isinstance(picture, str):
        with _open(picture) as image:
            return min(image.size)
    return min(picture.size)


def channels_last(values: np.ndarray) -> np.ndarray:
    """(H, W), (H, W, C) or (C, H, W) to (H, W) or (H, W, 3). A fourth channel is dropped."""
    if values.ndim == 3 and values.shape[2] not in _CHANNELS and values.shape[0] in _CHANNELS:
        values = values.transpose(1, 2, 0)
    if values.size == 0 or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in _CHANNELS)):
        raise BadImageError(
            f"its shape is {values.shape}. Give images as (H, W), (H, W, C) or (C, H, W), with C = 1 or 3"
        )
    return values if values.ndim == 2 else values[..., 0] if values.shape[2] == 1 else values[..., :3]


def to_square(picture: Picture, side: int, crop: float, levels: Levels) -> np.ndarray:
    """uint8 (side, side, 3): the shorter side is resized to side / crop, and the centre is kept."""
    scaled = math.floor(side / crop)
    if isinstance(picture, np.ndarray):
        values = levels.to_uint8(channels_last(picture))
        if values.shape[:2] == (side, side) and scaled == side:
            return values if values.ndim == 3 else np.stack([values] * 3, axis=2)
        return _resized(Image.fromarray(values).convert("RGB"), side, scaled)
    try:
        if not isinstance(picture, str):
            return _resized(_upright_rgb(picture, levels), side, scaled)
        with _open(picture) as image:
            image.draft(None, (3 * scaled, 3 * scaled))  # a large JPEG decodes many times faster when reduced
            return _resized(_upright_rgb(image, levels), side, scaled)
    except (BadImageError, MemoryError):
        raise
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise BadImageError(str(error) or type(error).__name__) from None


def _open(path: str) -> Image.Image:
    too_large = BadImageError(f"it has more than {MAX_PIXELS:,} pixels; shrink it or cut it into tiles")
    if not os.path.isfile(path):
        raise BadImageError("there is no such file")
    Image.init()
    try:
        image = Image.open(path, formats=[name for name in Image.ID if name in _FORMATS])
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise BadImageError("it is empty, damaged or not an image") from None
    except Exception as error:
        raise BadImageError(getattr(error, "strerror", None) or str(error)) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise too_large
    return image


def _upright_rgb(image: Image.Image, levels: Levels) -> Image.Image:
    image.load()
    if image.getexif().get(0x0112, 1) != 1:  # the orientation tag
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(_DEEP_MODES):  # Pillow's own conversion would clip these to white
        image = Image.fromarray(levels.to_uint8(np.asarray(image)))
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
