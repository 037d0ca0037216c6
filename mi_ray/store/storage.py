"""Whole files, written all or nothing, in a local folder or an object store."""

import os
import uuid
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from mi_ray.errors import InputError

PARTIAL = ".partial"


class Storage(Protocol):
    location: str

    def read(self, name: str) -> bytes | None: ...
    def write(self, name: str, content: bytes) -> None: ...
    def delete(self, name: str) -> None: ...
    def list(self, folder: str = "") -> list[str]: ...


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.abspath(root.expanduser()))
        self.location = str(self.root)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes) -> None:
        path = self.root / name
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            if partial.exists():
                partial.unlink()

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def list(self, folder: str = "") -> list[str]:
        try:
            return sorted(os.listdir(self.root / folder))
        except FileNotFoundError:
            return []


class RemoteStorage:
    """`s3://`, `gs://` and whatever else pyarrow opens. An object appears only when its upload ends."""

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        self._uri = uri
        self.location = urlsplit(uri)._replace(netloc=uri.split("/")[2].rpartition("@")[2], query="").geturl()
        try:
            self._files, root = fs.FileSystem.from_uri(uri)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot open {self.location}: {error}. Check the address and credentials."
            ) from None
        self._root = root.rstrip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._uri,)  # each node connects with its own credentials

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_stream(f"{self._root}/{name}", compression=None) as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        with self._files.open_output_stream(f"{self._root}/{name}", compression=None) as file:
            file.write(content)

    def delete(self, name: str) -> None:
        from pyarrow.fs import FileType

        if self._files.get_file_info(f"{self._root}/{name}").type == FileType.File:
            self._files.delete_file(f"{self._root}/{name}")

    def list(self, folder: str = "") -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(f"{self._root}/{folder}".rstrip("/"), allow_not_found=True)
        return sorted(info.base_name for info in self._files.get_file_info(selector))


def open_storage(location: str | os.PathLike[str]) -> Storage:
    text = os.fspath(location).removeprefix("file://")
    return RemoteStorage(text) if "://" in text else LocalStorage(Path(text))
