"""MNIST's idx files, read where they lie: torchvision would unpack them beside the originals."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from mi_ray.errors import InputError

HOW_TO_GET = "python -c \"import torchvision; torchvision.datasets.MNIST('DIR', download=True)\""
_NAMES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


def find_mnist(root: Path, set_name: str = "MNIST") -> list[Path] | None:
    """The training images and labels, then the test images and labels; None if any is missing."""
    for folder in (root / set_name / "raw", root / "raw", root):
        found = []
        for name in _NAMES:
            spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
            found += [folder / spelling for spelling in spellings if (folder / spelling).is_file()][:1]
        if len(found) == len(_NAMES):
            return found
    return None


def require_mnist(root: Path, key: str) -> list[Path]:
    files = find_mnist(root)
    if files is None:
        raise InputError(
            f"{key}: {root} does not hold the four MNIST files, such as MNIST/raw/{_NAMES[0]}(.gz). "
            f"Download them with {HOW_TO_GET} and set {key}=DIR."
        )
    return files


def read_mnist(files: list[Path]) -> list[tuple[np.ndarray, np.ndarray]]:
    """(uint8 images (N, 28, 28), int64 labels) for training, then for testing."""
    parts = []
    for image_file, label_file in (files[:2], files[2:]):
        images, labels = _read_idx(image_file, 3), _read_idx(label_file, 1)
        if len(images) != len(labels):
            raise InputError(
                f"{image_file} has {len(images):,} images but {label_file.name} has {len(labels):,} labels. "
                f"Download both again: {HOW_TO_GET}"
            )
        parts.append((images, labels.astype(np.int64)))
    return parts


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if content[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError("it is not an idx file of bytes")
        shape = np.frombuffer(content, ">u4", dimensions, offset=4).tolist()
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions)
        if len(values) != math.prod(shape):
            raise ValueError(f"it holds {len(values):,} of {math.prod(shape):,} bytes")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Delete it and download it again: {HOW_TO_GET}"
        ) from None
    return values.reshape(shape)
