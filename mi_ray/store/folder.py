"""A result folder: its manifest and its records."""

import json
import logging
import os
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from mi_ray.errors import InputError
from mi_ray.store.lease import LEASE, LOCK, running_trials
from mi_ray.store.manifest import FORMAT, Entry, Manifest
from mi_ray.store.records import Record
from mi_ray.store.storage import PARTIAL, Storage, open_storage
from mi_ray.text import for_json

MANIFEST, SEARCHED = "study.json", "searched.json"
_HARMLESS = (LOCK, LEASE, ".DS_Store", "Thumbs.db", "lost+found", ".gitkeep")
logger = logging.getLogger("mi_ray")


@dataclass
class TrialState:
    entry: Entry
    status: str  # done, failed, stopped, running or missing
    record: Record | None = None
    detail: str = ""


class ResultFolder:
    def __init__(self, location: "str | os.PathLike[str] | Storage") -> None:
        self.storage = open_storage(location) if isinstance(location, str | os.PathLike) else location
        self.location = self.storage.location
        self.damaged: set[str] = set()

    def _read_json(self, name: str) -> dict[str, Any] | None:
        """None if the file is absent. Raises ValueError if it is not one of ours, whole."""
        if (content := self.storage.read(name)) is None:
            return None
        stored = from_json(content)  # several times quicker than json.loads, which tells with many trials
        if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
            raise ValueError(name)
        if stored["format"] > FORMAT:
            raise InputError(
                f"{self.location}/{name} has result format {stored['format']}, and this mi-ray reads up to "
                f"{FORMAT}. Upgrade mi-ray, or choose another folder."
            )
        return stored

    def manifest(self) -> Manifest:
        try:
            if (stored := self._read_json(MANIFEST)) is not None:
                return Manifest.from_json(stored)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.location}/{MANIFEST} is damaged. Run the sweep into this folder again: "
                "that writes it anew and keeps the stored trials."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot read {self.location}: {error}. Check the address and access.") from None
        raise InputError(f"{self.location} is not a result folder: it has no {MANIFEST}. Give a run's --out.")

    def claim(self, name: str) -> None:
        """Checks that a sweep may write here. Writes nothing."""
        try:
            present = [
                item for item in self.storage.list() if item not in _HARMLESS and not item.endswith(PARTIAL)
            ]
        except OSError as error:
            raise InputError(
                f"Cannot use {self.location} for results: {error}. Choose another --out."
            ) from None
        try:
            earlier = Manifest.from_json(stored) if (stored := self._read_json(MANIFEST)) else None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            earlier = None
        if earlier is None and present and not any(map(self.record, self.stored_ids())):
            raise InputError(
                f"{self.location} holds files that are not mi-ray's, such as {present[0]!r}. "
                "Choose a new or empty folder with --out."
            )
        if earlier is not None and earlier.name != name:
            logger.warning(
                f"This folder held the sweep {earlier.name!r}. Its trials are kept, and reused if equal."
            )

    def searched(self) -> dict[str, dict[str, Any]]:
        """Trial id -> the values that a search chose for it, in order, over all runs into this folder."""
        try:
            return dict((self._read_json(SEARCHED) or {"trials": {}})["trials"])
        except (ValueError, KeyError):
            logger.warning(
                f"{self.location}/{SEARCHED} is damaged, so the search starts without its history."
            )
            return {}

    def add_searched(self, trial_id: str, values: dict[str, Any]) -> None:
        trials = self.searched() | {trial_id: values}
        self.storage.write(
            SEARCHED, json.dumps(for_json({"format": FORMAT, "trials": trials}), default=str).encode()
        )

    def write_manifest(self, manifest: Manifest) -> None:
        self.storage.write(MANIFEST, json.dumps(for_json(manifest.to_json())).encode())

    def stored_ids(self) -> list[str]:
        names = self.storage.list("trials") if "trials" in self.storage.list() else []
        return [name.removesuffix(".json") for name in names if name.endswith(".json") and name[0] != "."]

    def record(self, trial_id: str) -> Record | None:
        """A damaged record is named in a warning, and counts as absent."""
        name = f"trials/{trial_id}.json"
        try:
            stored = self._read_json(name)
            return (
                Record(**{key: value for key, value in stored.items() if key != "format"}) if stored else None
            )
        except InputError:
            raise
        except (ValueError, TypeError):
            if name not in self.damaged:
                logger.warning(
                    f"{self.location}/{name} is damaged. Running the sweep again redoes that trial."
                )
            self.damaged.add(name)
            return None

    def write_record(self, record: Record) -> None:
        self.storage.write(f"trials/{record.trial_id}.json", record.to_bytes())
        if record.status != "failed":
            for name in self.storage.list("checkpoints"):
                if name.lstrip(".").startswith(record.trial_id):
                    self.storage.delete(f"checkpoints/{name}")

    def states(self, entries: list[Entry]) -> list[TrialState]:
        stored, running = set(self.stored_ids()), running_trials(self.storage)
        states = []
        for entry in entries:
            record = self.record(entry.id) if entry.id in stored else None
            is_current = record is not None and record.versions == entry.versions
            if record is not None and is_current and not (record.status == "failed" and entry.id in running):
                states.append(TrialState(entry, record.status, record, record.error or ""))
            elif entry.id in running:
                states.append(TrialState(entry, "running", detail=running[entry.id]))
            else:
                damaged = f"trials/{entry.id}.json" in self.damaged
                detail = "its record is damaged" if damaged else "a measure has changed" if record else ""
                states.append(TrialState(entry, "missing", detail=detail))
        return states
