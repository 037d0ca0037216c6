"""The folder that a `Monitor` keeps: what is watched, and one small file for each measured step."""

import json
import os
from typing import Any

from mi_ray.errors import InputError
from mi_ray.store.folder import MANIFEST
from mi_ray.store.storage import open_storage
from mi_ray.text import for_json

MONITORED, _STEPS = "monitor.json", "steps"


class MonitorLog:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.storage = open_storage(location)

    @property
    def exists(self) -> bool:
        return MONITORED in self.storage.list()

    def start(self, about: dict[str, Any]) -> None:
        """A run that goes on keeps its earlier steps. One curve never mixes images or settings."""
        about, names = for_json(about), set(self.storage.list())
        if MONITORED not in names and names & {MANIFEST, "report.html", "results.csv"}:
            raise InputError(
                f"{self.storage.location} holds other results. Give the monitor a folder of its own."
            )
        if MONITORED in names and self.storage.list(_STEPS):
            earlier = self.about()
            if changed := [
                key for key in ("fingerprint", "settings", "versions") if earlier.get(key) != about[key]
            ]:
                what = {
                    "fingerprint": "images",
                    "settings": "settings",
                    "versions": "versions of the measures",
                }
                raise InputError(
                    f"{self.storage.location} holds steps that were measured with other {what[changed[0]]}. "
                    "Give another folder as `out`, or delete that one."
                )
        self.storage.write(MONITORED, json.dumps(about, indent=2).encode())

    def about(self) -> dict[str, Any]:
        return self._read(MONITORED)

    def put(self, step: float, rows: list[dict[str, Any]], warnings: list[str]) -> None:
        content = for_json({"step": step, "rows": rows, "warnings": warnings})
        self.storage.write(f"{_STEPS}/{step:012.10g}.json", json.dumps(content).encode())

    def steps(self) -> list[dict[str, Any]]:
        names = [name for name in self.storage.list(_STEPS) if name.endswith(".json") and name[0] != "."]
        return sorted((self._read(f"{_STEPS}/{name}") for name in names), key=lambda each: each["step"])

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.storage.read(name) or b""))
        except (ValueError, TypeError):
            raise InputError(f"{self.storage.location}/{name} is damaged. Delete it.") from None
