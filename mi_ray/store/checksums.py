"""Checksums of stored tensors. A safetensors file keeps its own in its header, so the two are copied as one."""

import hashlib
import io
import json
from pathlib import Path
from zipfile import ZipFile

from mi_ray.errors import InputError

_KEY, _BLANK = "mi_ray_sha256", "0" * 64
_FIELD = f'"{_KEY}":"'.encode()


def _header_end(content: bytes) -> int:
    return 8 + int.from_bytes(content[:8], "little")


def _place(content: bytes) -> int | None:
    found = content.find(_FIELD, 8, _header_end(content))
    return None if found < 0 else found + len(_FIELD)


def _digest(content: bytes, place: int) -> bytes:
    """Of all but the checksum itself."""
    hasher, view = hashlib.sha256(), memoryview(content)
    hasher.update(view[:place])
    hasher.update(view[place + len(_BLANK) :])
    return hasher.hexdigest().encode()


def with_checksum(content: bytes) -> bytes:
    if _place(content) is not None:
        return content
    end = _header_end(content)
    header = json.loads(content[8:end])
    header["__metadata__"] = header.get("__metadata__", {}) | {_KEY: _BLANK}
    text = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # keeps the tensors aligned
    content = len(text).to_bytes(8, "little") + text + content[end:]
    place = content.index(_FIELD) + len(_FIELD)
    return content[:place] + _digest(content, place) + content[place + len(_BLANK) :]


def fails_checksum(content: bytes) -> bool:
    """False for a file without one, as the first release wrote them."""
    place = _place(content)
    return place is not None and content[place : place + len(_BLANK)] != _digest(content, place)


def fails_zip_checksums(content: bytes) -> bool:
    """`torch.save` writes them, but `torch.load` never looks."""
    with ZipFile(io.BytesIO(content)) as archive:
        return archive.testzip() is not None


def refuse_if_damaged(name: object, content: bytes) -> None:
    if fails_checksum(content):
        raise InputError(
            f"{name} is damaged: it changed after it was written. Copy, export or train it again."
        )


def check_file(path: Path) -> None:
    """Of a safetensors file. One without a checksum is read no further than its header."""
    with path.open("rb") as file:
        start = file.read(8)
        start += file.read(min(_header_end(start), path.stat().st_size))
    if _place(start) is not None:
        refuse_if_damaged(path, path.read_bytes())
