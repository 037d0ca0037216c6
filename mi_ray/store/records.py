"""`trials/ID.json`: what one finished trial found, and what ran."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from mi_ray.config.measures import OF_TRAINING
from mi_ray.store.manifest import FORMAT
from mi_ray.text import for_json

OUT_OF_MEMORY = "Out of GPU memory"  # how the error of such a trial begins
OUT_OF_HOST_MEMORY = "Out of memory"
TRAINING_COLUMNS = tuple(column for measure in OF_TRAINING.values() for column in measure.columns)


@dataclass
class Record:
    trial_id: str
    status: Literal["done", "failed", "stopped"]
    config: dict[str, Any]
    versions: dict[str, int] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, Any]] = field(default_factory=list)
    curves: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)
    artifacts: dict[str, str] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)  # device, threads, package versions
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    traceback: str | None = None
    transient: bool = False  # the machine failed, not the trial: the next run tries it again unasked
    seconds: float | None = None
    finished: str | None = None

    @property
    def lacked(self) -> str | None:
        """What another attempt may mend: the memory of the `device` or the `host`, or lost `inputs`."""
        return self.info.get("lacked") if self.status == "failed" else None

    def to_bytes(self) -> bytes:
        return json.dumps(for_json({"format": FORMAT, **vars(self)}), allow_nan=False).encode()


def validation_value(record: Record, metric: str, task: str | None = None) -> float | None:
    """A finished trial's `metric` without a look at the test images. Training figures need no such twin."""
    row = next((row for row in record.rows if task in (None, row.get("task"))), {})
    value = row.get(metric if metric in TRAINING_COLUMNS else f"val_{metric}")
    return float(value) if record.status == "done" and value is not None and math.isfinite(value) else None


def tied_on_validation(records: list[Record], search: dict[str, Any]) -> list[Record]:
    """The trials that share a search's best value, in order."""
    values = [(validation_value(record, search["metric"], search["task"]), record) for record in records]
    scored = [(value, record) for value, record in values if value is not None]
    best = (max if search["maximise"] else min)((value for value, _ in scored), default=math.nan)
    return [record for value, record in scored if math.isclose(value, best)]


def best_on_validation(records: list[Record], search: dict[str, Any]) -> Record | None:
    """A search's winner; of equals, the earliest."""
    return next(iter(tied_on_validation(records, search)), None)
