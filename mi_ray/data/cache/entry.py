"""An image set on disk: one self-contained folder that can be copied to another machine."""

import errno
import hashlib
import json
import os
import re
import shutil
import zipfile
import zlib
from pathlib import Path

import numpy as np

from mi_ray.data.imageset import SPLITS, ImageSet, kind_of

IMAGES, ROWS, META = "images.npy", "rows.npz", "meta.json"
DIGEST_BYTES = 16
ENTRY_NAME = r".+-[0-9a-f]{20}"
_CHECKED_BYTES = 2**26


class DamagedEntryError(Exception):
    """The folder is incomplete, or its files changed after they were written."""


def is_entry(path: Path) -> bool:
    """Whether it is named as an image set in some node's cache."""
    return path.parent.name == "images" and re.fullmatch(ENTRY_NAME, path.name) is not None


class ImageWriter:
    """Appends images to an entry. Plain writes keep memory flat, and report a full disk (a map crashes)."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / IMAGES
        self.side = 0
        self._digests = bytearray()

    def __len__(self) -> int:
        return len(self._digests) // DIGEST_BYTES

    def start(self, count: int, side: int) -> None:
        """Starts afresh. `count` is given so that a disk that is too small is noticed at once."""
        self.path.unlink(missing_ok=True)
        needed, free = count * side * side * 3, shutil.disk_usage(self.path.parent).free
        if needed > free:
            cause = (
                f"{count:,} images of {side}×{side} need {needed / 1e9:.1f} GB; {free / 1e9:.1f} GB are free"
            )
            raise OSError(errno.ENOSPC, cause)
        self.side = side
        self._digests.clear()
        self.path.touch()
        self._write_header()

    def append(self, images: np.ndarray) -> None:
        """`images`: uint8 (B, side, side, 3)."""
        if images.dtype != np.uint8 or images.shape[1:] != (self.side, self.side, 3):
            raise ValueError(f"Expected uint8 RGB images of side {self.side}: {images.dtype} {images.shape}")
        images = np.ascontiguousarray(images)
        with self.path.open("ab") as file:
            file.write(images.data)
        for image in images:
            self._digests += hashlib.sha256(image.data).digest()[:DIGEST_BYTES]

    @property
    def digests(self) -> np.ndarray:
        """(N,) hashes, equal for images with equal pixels."""
        return np.frombuffer(bytes(self._digests), f"S{DIGEST_BYTES}")

    def finish(self) -> np.ndarray:
        self._write_header()
        return np.load(self.path, mmap_mode="r")

    def _write_header(self) -> None:
        # NumPy pads the header so that the first dimension can grow in place.
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(self), self.side, self.side, 3)}
        with self.path.open("r+b") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.flush()
            os.fsync(file.fileno())


def fingerprint(pixels: str, data: ImageSet) -> str:
    """Hashes labels, their names, splits and groups, together with a hash that stands for the pixels."""
    arrays = [*data.labels.values(), *(data.splits[name] for name in SPLITS)]
    arrays += [] if data.groups is None else [data.groups]
    hasher = hashlib.sha256(json.dumps([pixels, data.classes, [len(array) for array in arrays]]).encode())
    for array in arrays:
        hasher.update(array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes())
    return hasher.hexdigest()[:20]


def _checksum(path: Path) -> int:
    """Of the whole file if it is small, else of blocks spread over it."""
    block, size, value = 2**20, path.stat().st_size, 0
    with path.open("rb") as file:
        for offset in range(0, size, block * -(-size // _CHECKED_BYTES)):
            file.seek(offset)
            value = zlib.crc32(file.read(block), value)
    return value


def write_entry(writer: ImageWriter, data: ImageSet) -> None:
    """Completes the folder that holds the writer's images."""
    folder = writer.path.parent
    arrays = {f"labels_{index}": labels for index, labels in enumerate(data.labels.values())} | data.splits
    arrays |= {} if data.groups is None else {"groups": data.groups}
    forms = {"class": np.int64, "measurement": np.float64, "multi": np.int8}
    np.savez(folder / ROWS, **{name: rows.astype(forms[kind_of(rows)]) for name, rows in arrays.items()})  # type: ignore[arg-type]
    pixels = hashlib.sha256(writer.digests.tobytes()).hexdigest()
    meta = {
        "classes": {task: data.classes[task] for task in data.labels},
        "source": data.source,
        "stand_in": data.stand_in,
        "notes": data.notes,
        "pixels": pixels,
        "checksum": _checksum(writer.path),
        "fingerprint": fingerprint(pixels, data),
    }
    (folder / META).write_text(json.dumps(meta), encoding="utf-8")


def read_entry(folder: Path) -> ImageSet:
    try:
        meta = json.loads((folder / META).read_text(encoding="utf-8"))
        with (folder / ROWS).open("rb") as file, np.load(file) as rows:
            data = ImageSet(
                images=np.load(folder / IMAGES, mmap_mode="r"),
                labels={task: rows[f"labels_{index}"] for index, task in enumerate(meta["classes"])},
                classes=meta["classes"],
                splits={name: rows[name] for name in SPLITS},
                source=meta["source"],
                stand_in=meta["stand_in"],
                notes=tuple(meta["notes"]),
                fingerprint=meta["fingerprint"],
                folder=str(folder),
                groups=rows.get("groups"),
            )
        found = (_checksum(folder / IMAGES), fingerprint(meta["pixels"], data))
        if found != (meta["checksum"], data.fingerprint):
            raise DamagedEntryError("its contents changed after they were written")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise DamagedEntryError(str(error)) from error
    return data
