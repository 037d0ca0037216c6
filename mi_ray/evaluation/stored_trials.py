"""The encoders that a sweep stored in its result folder. Imports no torch."""

import hashlib
import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from safetensors import SafetensorError, deserialize

from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import HEAD_SUFFIX
from mi_ray.config.resolve import nest, resolve_config
from mi_ray.data.cache.building import cache_root
from mi_ray.data.cache.use import InUse
from mi_ray.errors import InputError, unknown
from mi_ray.plugins import Plugin, is_plugin
from mi_ray.store.checksums import refuse_if_damaged
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import Record, validation_value
from mi_ray.store.storage import LocalStorage, open_storage

_copies_in_use: dict[str, InUse] = {}  # a comparison reads a copy long after it was made

logger = logging.getLogger("mi_ray")


@dataclass(frozen=True)
class StoredEncoder:
    folder: str
    record: Record
    label: str = ""  # its swept settings, in words

    @property
    def name(self) -> str:
        return f"{self.folder}:{self.record.trial_id}"

    def content(self) -> bytes:
        inside = self.record.artifacts.get("encoder")
        if inside is None:
            raise InputError(f"{self.name} stored no encoder (status: {self.record.status}). Choose another.")
        is_inside = not PurePosixPath(inside).is_absolute() and ".." not in PurePosixPath(inside).parts
        content = open_storage(self.folder).read(inside) if is_inside else None
        try:
            deserialize(content or b"")
            refuse_if_damaged(inside, content or b"")
        except (SafetensorError, InputError):
            raise InputError(
                f"{self.name}: its encoder {inside} is missing or damaged. To train it again, delete "
                f"trials/{self.record.trial_id}.json and run the sweep."
            ) from None
        return content or b""

    def _local_file(self) -> Path:
        content, storage, inside = self.content(), open_storage(self.folder), self.record.artifacts["encoder"]
        if isinstance(storage, LocalStorage):
            return storage.root / inside
        copies = LocalStorage(cache_root() / "encoders")
        name = f"{hashlib.sha256(content).hexdigest()[:20]}/{PurePosixPath(inside).name}"
        copies.write(name, content)
        _copies_in_use[name] = InUse((copies.root / name).parent)
        if head := storage.read(str(PurePosixPath(inside).with_suffix(HEAD_SUFFIX))):
            copies.write(str(PurePosixPath(name).with_suffix(HEAD_SUFFIX)), head)
        return copies.root / name

    def _plugin(self) -> Plugin | None:
        name = str(self.record.config.get("encoder.name"))
        return Plugin.located(name, Path.cwd()) if is_plugin(name) else None

    def encoder_settings(self) -> dict[str, Any]:
        """The `encoder.*` keys that load it."""
        file, plugin = self._local_file(), self._plugin()
        if plugin is None:
            return {"encoder.name": file}
        if plugin.installed:
            raise InputError(
                f"{self.name} was made by the installed plug-in {plugin}, and a result folder never chooses "
                f"installed code to run. Give it yourself: --encoder {plugin} --weights {file}"
            )
        return {"encoder.name": plugin, "encoder.weights": file}

    def data(self) -> DataConfig:
        """The images that it was trained on."""
        return resolve_config(DataConfig, nest(self.record.config).get("data", {}))

    def warnings(self, data: DataConfig, fingerprint: str) -> list[str]:
        """What a reader should know when it is measured on these images."""
        found, own, fingerprints = [], self.data(), self.record.fingerprints
        if (plugin := self._plugin()) and plugin.digest() != fingerprints.get("encoder.name"):
            found.append(f"The code of {plugin} has changed since {self.name} was trained.")
        if self.record.config.get("train.epochs") == 0:
            weights = self.record.info.get("encoder", {}).get("weights", "random")
            return [*found, f"{self.name} was not trained by its sweep. Its weights: {weights}."]
        leak = "so it may have been trained on these test images"
        if (own.name, own.path) == (data.name, data.path) and own.path and own.seed != data.seed:
            found.append(f"{self.name} split the images otherwise, {leak}. Set data.seed={own.seed}.")
        elif own.path and own == data and fingerprint != fingerprints.get("data"):
            found.append(f"The images have changed since {self.name} ran, {leak}. Run its sweep again.")
        return found


def is_result_folder(text: str) -> bool:
    if "://" in text:
        return bool(open_storage(text).list("trials"))
    return os.path.isdir(os.path.join(os.path.expanduser(text), "trials"))


def read_trial(folder: str, trial_id: str) -> StoredEncoder:
    """`trial_id` may be the start of one."""
    if not is_result_folder(folder):
        raise InputError(f"{folder} is not a result folder: it has no trials/. Give a run's --out.")
    results = ResultFolder(folder)
    known = results.stored_ids()
    matching = [trial_id] if trial_id in known else [name for name in known if name.startswith(trial_id)]
    if not matching:
        raise InputError(f"{folder}: {unknown('trial', trial_id, known)}")
    if len(matching) > 1:
        raise InputError(f"{len(matching)} trials of {folder} start with {trial_id!r}. Give more of the id.")
    if (record := results.record(matching[0])) is None:
        raise InputError(f"The record of {folder}:{matching[0]} cannot be read. Run the sweep again.")
    labels = {}
    with suppress(InputError):  # a trial is whole without the manifest
        labels = {entry.id: entry.label for entry in results.manifest().trials}
    return StoredEncoder(folder.rstrip("/"), record, labels.get(record.trial_id, ""))


def find_trial(text: str) -> StoredEncoder | None:
    """The trial that `DIR:ID` or `DIR/trials/ID.json` names; None for any other text."""
    path = PurePosixPath(text)
    if path.suffix == ".json" and path.parent.name == "trials":
        return read_trial(text.rpartition("trials/")[0] or ".", path.stem)
    folder, _, trial_id = text.rpartition(":")
    if folder and not trial_id.startswith("//") and is_result_folder(folder):
        return read_trial(folder, trial_id)
    if is_result_folder(text):
        raise InputError(f"{text} is a result folder. Name a trial as {text}:ID; results.csv lists the ids.")
    return None


def best_trials(folder: str, count: int) -> list[StoredEncoder]:
    """The latest run's finished trials with the highest validation accuracy. Test images have no say."""
    results, scored = ResultFolder(folder), []
    for state in results.states(results.manifest().trials):
        record = state.record
        if record and "encoder" in record.artifacts:
            accuracy = validation_value(record, "accuracy")
            if accuracy is not None:
                scored.append((accuracy, StoredEncoder(folder.rstrip("/"), record, state.entry.label)))
    if not scored:
        raise InputError(
            f"{folder} has no finished trial with an encoder and a val_accuracy. Name trials as {folder}:ID."
        )
    # Trials that differ only in how they were measured share one encoder.
    distinct: dict[tuple[str, str | None], StoredEncoder] = {}
    for _, trial in sorted(scored, key=lambda pair: -pair[0]):
        key = (trial.record.artifacts["encoder"], trial.record.config.get("encoder.layer"))
        distinct.setdefault(key, trial)
    best = list(distinct.values())
    last = [validation_value(trial.record, "accuracy") for trial in best[count - 1 : count + 1]]
    if len(last) == 2 and last[0] == last[1]:
        logger.warning(
            f"{folder}: trials tie on validation images for place {count}, and the earliest was taken. Raise --top "
            "to take the others too."
        )
    return best[:count]
