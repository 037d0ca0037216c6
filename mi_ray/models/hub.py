"""Finds published weights, on the Hugging Face Hub or in a folder laid out like it. Imports no torch."""

import json
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mi_ray.errors import InputError
from mi_ray.models.preprocessing import Preprocessing, from_timm, from_transformers

_RECHECK_SECONDS = 300


def _download(repository: str, revision: str | None, file: str) -> Path | None:
    """None if the repository has no such file. Without a network, the cache answers."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        raise InputError(
            f"{repository!r} is no folder here, and its {file} is neither in the Hugging Face cache nor "
            f"on the Hub ({type(error).__name__}). Check the name, your network and `hf auth login`, "
            "or download the model elsewhere and give its folder."
        ) from None


@dataclass(frozen=True)
class Published:
    """A model's folder. For the Hub that is one revision's snapshot, filled as files are needed."""

    folder: Path
    repository: str | None = None

    @property
    def revision(self) -> str | None:
        return self.folder.name if self.repository else None

    @property
    def origin(self) -> str:
        return f"{self.repository}@{self.folder.name}" if self.repository else self.folder.name

    def file(self, *names: str) -> Path | None:
        """The first of these files that the model has."""
        if present := [self.folder / name for name in names if (self.folder / name).is_file()]:
            return present[0]
        for name in names:
            if self.repository and (path := _download(self.repository, self.revision, name)):
                return path
        return None

    def settings(self, *names: str) -> dict[str, Any]:
        path = self.file(*names)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"{path} is not a JSON object ({error}). Save or download the model again."
            ) from None

    @property
    def config(self) -> dict[str, Any]:
        return self.settings("config.json")

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config

    @property
    def processor(self) -> dict[str, Any]:
        settings = self.settings("preprocessor_config.json", "processor_config.json")
        return settings.get("image_processor", settings)

    def preprocessing(self) -> Preprocessing:
        if self.is_timm:
            return from_timm(self.config.get("pretrained_cfg", self.config))
        return from_transformers(self.processor, self.config)


@lru_cache(maxsize=64)
def _resolve(name: str, _period: int) -> Published:
    repository, _, revision = name.partition("@")
    config = _download(repository, revision or None, "config.json")
    if config is None:
        raise InputError(f"{repository!r} has no config.json. Download its checkpoint and give that file.")
    return Published(config.parent, repository)


def on_hub(name: str) -> Published:
    """`owner/model` or `owner/model@revision`. A sweep asks once per trial, so answers are kept a while."""
    return _resolve(name, int(time.time() // _RECHECK_SECONDS))
