"""What a trial reads from outside its config: checked once, fingerprinted, and part of its id."""

import hashlib
import json
import logging
import os
import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from mi_ray.config.base import DataFacts, Section, TrialConfig
from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import WEIGHT_SUFFIXES, EncoderConfig
from mi_ray.config.estimator_trial import KnownMIConfig
from mi_ray.config.resolve import parts_of, rewrite
from mi_ray.data.cache.building import file_stamps
from mi_ray.data.cache.entry import META, is_entry
from mi_ray.data.cache.use import InUse
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.data.sizing import sized_for
from mi_ray.errors import InputError
from mi_ray.models.hub import on_hub
from mi_ray.models.identity import check_encoder, hub_fingerprint, preferred_input
from mi_ray.models.stated import config_beside
from mi_ray.plugins import Plugin

if TYPE_CHECKING:
    from mi_ray.known_mi.text import LabelledFile

FAILED_RESTORES = 3
logger = logging.getLogger("mi_ray")


def files_in(path: Path) -> dict[str, Path]:
    """A file, or a folder's visible files, by their names relative to its parent."""
    if not path.is_dir():
        return {path.name: path} if path.exists() else {}
    found = {}
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            found[file.relative_to(path.parent).as_posix()] = file
    return dict(sorted(found.items()))


def stamps(path: Path) -> dict[str, tuple[int, int]]:
    """Each file's size and time: enough to see whether a path still holds what was fingerprinted."""
    files = files_in(path)
    if is_entry(path) or is_entry(path.parent):
        # The checksums in its description stand for the time, so images that are built again stay the same.
        with suppress(FileNotFoundError):
            contents = zlib.crc32(((path if is_entry(path) else path.parent) / META).read_bytes())
            return {name: (file.stat().st_size, contents) for name, file in files.items()}
        return {}
    if files and path.name.lower().endswith(WEIGHT_SUFFIXES) and (config := config_beside(path)[0]):
        files[config.name] = config  # it decides the network, so it travels with the checkpoint
    return {name: (file.stat().st_size, file.stat().st_mtime_ns) for name, file in files.items()}


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _labelled_file(section: KnownMIConfig) -> "LabelledFile":
    from mi_ray.known_mi.text import inspect_labelled  # other sweeps should not wait for pandas

    assert section.text is not None
    return inspect_labelled(section.text)


def _text_model_revision(section: KnownMIConfig) -> str | None:
    """A model's folder is fingerprinted like any other path."""
    uses_hub = section.has_text and isinstance(section.text_model, str) and _labelled_file(section).is_text
    return on_hub(str(section.text_model)).revision if uses_hub else None


def _facts_of(data: ImageSet) -> DataFacts:
    train, not_classes = (
        data.splits["train"],
        tuple(task for task in data.tasks if data.kind(task) != "class"),
    )
    counts = {
        task: np.zeros(1, int) if task in not_classes else np.bincount(labels[train][labels[train] >= 0])
        for task, labels in data.labels.items()
    }
    largest = {task: int(of_task.max(initial=0)) for task, of_task in counts.items()}
    n_classes = int(np.count_nonzero(next(iter(counts.values()), 0)))
    sizes = {split: len(rows) for split, rows in data.splits.items()}
    return DataFacts(data.side, len(train), largest, n_classes, sizes, not_classes)


def _unset(section: Section, values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in values.items() if key == "size" or key not in section.model_fields_set
    }


class Inputs:
    """Opens each distinct input once, however many trials use it."""

    def __init__(self) -> None:
        self._images: dict[DataConfig, tuple[ImageSet, DataFacts]] = {}
        self._fingerprints: dict[Any, str | None] = {}
        self._sizes: dict[EncoderConfig, tuple[int, float] | None] = {}
        self.stamps: dict[Path, dict[str, tuple[int, int]]] = {}
        self._held: dict[Path, tuple[DataConfig, str, InUse]] = {}  # cache entry -> its source, and its state
        self._failed_restores: Counter[Path] = Counter()
        self.plugins: dict[str, tuple[str, dict[str, bytes]]] = {}  # -> its digest, and its files

    def sized_for_encoder(self, config: TrialConfig) -> TrialConfig:
        """Checks the encoder. Images without a set size are decoded at the size that its weights expect."""
        encoder, data = getattr(config, "encoder", None), getattr(config, "data", None)
        if not (isinstance(encoder, EncoderConfig) and isinstance(data, DataConfig)):
            return config
        if encoder not in self._sizes:
            check_encoder(encoder)
            self._sizes[encoder] = preferred_input(encoder)
        sized: dict[str, Any] = {"data": sized_for(data, self._sizes[encoder], self.images)}
        if transfer := getattr(config, "transfer", None):
            as_trained = {"size": self.images(sized["data"]).side, "crop": sized["data"].crop}
            sized["transfer"] = {
                name: other if other.size else other.model_copy(update=_unset(other, as_trained))
                for name, other in transfer.items()
            }
        return config.model_copy(update=sized)

    def images(self, config: DataConfig) -> ImageSet:
        if config not in self._images:
            data = open_images(config)
            self._images[config] = data, _facts_of(data)
            self.stamps[Path(data.folder)] = stamps(Path(data.folder))
            if is_entry(Path(data.folder)):
                self._hold(Path(data.folder), config)
        return self._images[config][0]

    def _hold(self, folder: Path, config: DataConfig) -> None:
        self._held[folder] = config, file_stamps(files_in(folder).values()), InUse(folder)

    def restore_images(self, paths: Iterable[Path]) -> None:
        """Builds again those that the cache has lost. If that fails, only the trials that need them do."""
        for folder in self._held.keys() & set(paths):
            config, state, _ = self._held[folder]
            is_untouched = file_stamps(files_in(folder).values()) == state
            if is_untouched or self._failed_restores[folder] >= FAILED_RESTORES:
                continue
            if not (folder / META).exists():
                logger.warning(f"The cache has lost {folder.name}, so those images are prepared again.")
            try:
                data = open_images(config)
                if Path(data.folder) != folder:
                    raise InputError("Their files have changed since the sweep began.")
            except InputError as error:
                self._failed_restores[folder] += 1
                logger.warning(f"{folder.name} could not be prepared again. {error}")
                continue
            del self._failed_restores[folder]
            self._hold(folder, config)
            for other, (old, facts) in self._images.items():
                if old.folder == data.folder:  # an open map would keep the deleted file on the disk
                    self._images[other] = replace(old, images=data.images), facts

    def facts(self, config: TrialConfig) -> dict[str, DataFacts]:
        sections = parts_of(config, DataConfig)
        for section in sections.values():
            self.images(section)
        facts = {key: self._images[section][1] for key, section in sections.items()}
        for key, section in parts_of(config, KnownMIConfig).items():
            if section.has_text:
                facts[f"{key}.text"] = _labelled_file(section).facts
        return facts

    def prepared(self, config: TrialConfig) -> TrialConfig:
        """The config that a worker gets. It names the decoded images, so all trials see the same pixels."""

        def to_cache(part: DataConfig) -> DataConfig:
            entry = {
                "name": "prepared",
                "path": Path(self.images(part).folder),
                "digits": None,
                "backgrounds": None,
            }
            return part.model_copy(update=entry)

        return rewrite(config, DataConfig, to_cache)

    def describe(self, value: Any, key: str, fingerprints: dict[str, str]) -> Any:
        """What decides the results: the keys that are not at their defaults, with contents for paths."""
        if isinstance(value, DataConfig | Path | Plugin):
            fingerprints[key] = self._fingerprint(value, key) or ""
            return [str(value), fingerprints[key]] if isinstance(value, Plugin) else fingerprints[key]
        if isinstance(value, dict | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return {str(name): self.describe(item, f"{key}.{name}", fingerprints) for name, item in items}
        if not isinstance(value, BaseModel):
            return value
        described = {}
        for name, field in type(value).model_fields.items():
            part = getattr(value, name)
            if isinstance(part, BaseModel | dict | Path) or part != field.default:
                described[name] = self.describe(part, f"{key}.{name}".lstrip("."), fingerprints)
                if described[name] == {} and isinstance(field.default, BaseModel):
                    del described[name]
        if isinstance(value, EncoderConfig | KnownMIConfig) and (weights := self._fingerprint(value, key)):
            described["hub"] = fingerprints[key] = weights
        return described

    def _fingerprint(self, value: Section | Path | Plugin, key: str) -> str | None:
        if isinstance(value, DataConfig):
            return self.images(value).fingerprint
        if value not in self._fingerprints:
            if isinstance(value, EncoderConfig):
                self._fingerprints[value] = hub_fingerprint(value)
            elif isinstance(value, KnownMIConfig):
                self._fingerprints[value] = _text_model_revision(value)
            elif isinstance(value, Plugin):
                value.check()
                self._fingerprints[value] = value.digest()
                self.plugins[value] = value.digest(), value.files()
            elif isinstance(value, Path):
                self._fingerprints[value] = self._hash_files(value, key)
        return self._fingerprints[value]

    def _hash_files(self, path: Path, key: str) -> str:
        if not (files := files_in(path)):
            raise InputError(f"{key}: there is no file at {path}. Give the right path with --set {key}=PATH.")
        self.stamps[path], hashes = stamps(path), {}
        for name, file in files.items():
            with file.open("rb") as content:
                hashes[name.partition("/")[2]] = hashlib.file_digest(content, "sha256").hexdigest()
        return short_hash(hashes)
