"""The encoders that a sweep stored in its result folder. Imports no torch."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from safetensors import SafetensorError, deserialize

from mi_ray.config.data import DataConfig
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.data.cache import cache_root
from mi_ray.errors import InputError, unknown
from mi_ray.plugins import Plugin, is_plugin
from mi_ray.store.storage import LocalStorage, Storage, open_storage


@dataclass(frozen=True)
class StoredEncoder:
    folder: str
    trial_id: str
    record: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.folder}:{self.trial_id}"

    @property
    def config(self) -> dict[str, Any]:
        return flatten(self.record["config"])

    def content(self) -> bytes:
        inside = self.record.get("artifacts", {}).get("encoder")
        if inside is None:
            raise InputError(
                f"{self.name} stored no encoder (status: {self.record.get('status')}). Choose another."
            )
        is_inside = not PurePosixPath(inside).is_absolute() and ".." not in PurePosixPath(inside).parts
        content = open_storage(self.folder).read(inside) if is_inside else None
        if content is None:
            raise InputError(f"{self.name}: its encoder {inside} is not in the folder. Run the sweep again.")
        try:
            deserialize(content)
        except SafetensorError:
            raise InputError(f"{self.name}: its encoder {inside} is damaged. Run the sweep again.") from None
        return content

    def _local_file(self) -> Path:
        content, storage = self.content(), open_storage(self.folder)
        inside = self.record["artifacts"]["encoder"]
        if isinstance(storage, LocalStorage):
            return storage.root / inside
        copies = LocalStorage(cache_root() / "encoders")
        name = f"{hashlib.sha256(content).hexdigest()[:20]}/{PurePosixPath(inside).name}"
        copies.write(name, content)
        return copies.root / name

    def encoder_settings(self) -> dict[str, Any]:
        """The `encoder.*` keys that load it."""
        file, name = self._local_file(), str(self.config.get("encoder.name"))
        if not is_plugin(name):
            return {"encoder.name": file}
        plugin = Plugin.find(name, Path.cwd())
        if plugin.installed:
            raise InputError(
                f"{self.name} was made by the installed plug-in {name}, and a result folder never chooses "
                f"installed code to run. Give it yourself: --encoder {name} --weights {file}"
            )
        return {"encoder.name": plugin, "encoder.weights": file}

    def data(self) -> DataConfig:
        """The images that it was trained on."""
        own = {
            key.removeprefix("data."): value for key, value in self.config.items() if key.startswith("data.")
        }
        return resolve_config(DataConfig, own)

    def warnings(self, data: DataConfig) -> list[str]:
        epochs, seed = self.config.get("train.epochs"), self.config.get("data.seed", 0)
        same_files = data.path is not None and self.config.get("data.path") == str(data.path)
        if epochs and same_files and seed != data.seed:
            return [
                f"{self.name} split these images with data.seed={seed}, so it may have trained on today's "
                f"test images. Set data.seed={seed}."
            ]
        return []

    @property
    def validation_accuracy(self) -> float | None:
        """Of the main task."""
        return next(iter(self.record.get("rows") or [{}])).get("val_accuracy")


def _trial_ids(storage: Storage) -> list[str]:
    return [name.removesuffix(".json") for name in storage.list("trials") if name.endswith(".json")]


def is_result_folder(text: str) -> bool:
    if "://" in text:
        return bool(_trial_ids(open_storage(text)))
    return os.path.isdir(os.path.join(os.path.expanduser(text), "trials"))


def read_trial(folder: str, trial_id: str) -> StoredEncoder:
    """`trial_id` may be the start of one."""
    if not is_result_folder(folder):
        raise InputError(f"{folder} is not a result folder: it has no trials/. Give the --out of a sweep.")
    storage = open_storage(folder)
    known = _trial_ids(storage)
    matching = [trial_id] if trial_id in known else [name for name in known if name.startswith(trial_id)]
    if not matching:
        raise InputError(f"{folder}: {unknown('trial', trial_id, known)}")
    if len(matching) > 1:
        raise InputError(f"{len(matching)} trials of {folder} start with {trial_id!r}. Give more of the id.")
    return _read(folder, storage, matching[0])


def _read(folder: str, storage: Storage, trial_id: str) -> StoredEncoder:
    try:
        record = json.loads(storage.read(f"trials/{trial_id}.json") or b"")
        flatten(record["config"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{folder}/trials/{trial_id}.json is damaged. Run the sweep again.") from None
    return StoredEncoder(folder.rstrip("/") or "/", trial_id, record)


def find_trial(text: str) -> StoredEncoder | None:
    """The trial that `DIR:ID` or `DIR/trials/ID.json` names; None for any other text."""
    path = PurePosixPath(text)
    if path.suffix == ".json" and path.parent.name == "trials":
        return read_trial(text.rpartition("trials/")[0] or ".", path.stem)
    folder, _, trial_id = text.rpartition(":")
    if folder and not trial_id.startswith("//") and is_result_folder(folder):
        return read_trial(folder, trial_id)
    if is_result_folder(text):
        raise InputError(
            f"{text} is a result folder. Name one trial as {text}:ID; results.csv lists the ids."
        )
    return None


def best_trials(folder: str, count: int) -> list[StoredEncoder]:
    """The finished trials with the highest validation accuracy. Test images have no say."""
    storage = open_storage(folder)
    scored = []
    for trial_id in _trial_ids(storage):
        trial = _read(folder, storage, trial_id)
        has_encoder = trial.record.get("status") == "done" and "encoder" in trial.record.get("artifacts", {})
        if has_encoder and trial.validation_accuracy is not None:
            scored.append(trial)
    if not scored:
        raise InputError(
            f"{folder} has no finished trial with an encoder and a val_accuracy. Name trials as {folder}:ID."
        )
    # Trials that differ only in how they were measured share one encoder.
    distinct: dict[tuple[str, str | None], StoredEncoder] = {}
    for trial in sorted(scored, key=lambda trial: -(trial.validation_accuracy or 0)):
        distinct.setdefault((trial.record["artifacts"]["encoder"], trial.config.get("encoder.layer")), trial)
    return list(distinct.values())[:count]
