"""How long trials will take: from earlier ones, or from a few timed steps."""

import heapq
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mi_ray.planning.plan import Job
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import Record

CostKind = frozenset[tuple[str, str]]
MOST_RECORDS = 300
# Before anything is timed only proportions count: five epochs take a little longer than the measures.
_UNTIMED = {"training": 0.25, "rest": 1.0}
_SPREAD = {"timed": 1.3, "guessed": 3.0}  # the factor by which a part may be off, either way
_NO_PART_IN = {
    "training": ("critic.", "measure.", "mask.", "encoder.layer"),
    "rest": ("train.", "augment.", "negatives", "method.", "views."),
}


def is_own_loop(config: Mapping[str, Any]) -> bool:
    """Its training has no steps that we can see, so all of its time counts as the rest."""
    return "method.name" in config and "train.epochs" not in config


def _kind(config: Mapping[str, Any], part: str) -> CostKind:
    """The settings that decide a part's time. A rate or a strength does not, unless it turns a step off."""
    idle = () if is_own_loop(config) else _NO_PART_IN[part]
    return frozenset(
        (key, str(value != 0 if isinstance(value, float) and not key.endswith("epochs") else value))
        for key, value in config.items()
        if key not in ("seed", "train.epochs", "measure.every") and not key.startswith(idle)
    )


def _units(config: Mapping[str, Any], part: str) -> float:
    """Epochs of training, or passes of the measures."""
    epochs, every = config.get("train.epochs", 0), config.get("measure.every")
    return epochs if part == "training" else len({*range(0, epochs, every), epochs}) if every else 1


@dataclass(frozen=True)
class Work:
    """Seconds, or mere proportions if nothing has been timed."""

    training: float
    rest: float
    resumed: bool = False  # some of that training is in a checkpoint
    low: float = 0.0
    high: float = 0.0

    @property
    def likely(self) -> float:
        return self.training / (1 + self.resumed) + self.rest


class Costs:
    def __init__(self, folder: ResultFolder, done: Iterable[Job] = ()) -> None:
        """`done`: the run's finished jobs. What they trained, others need not."""
        self._seconds: dict[str, dict[CostKind, list[float]]] = {"training": {}, "rest": {}}
        self._rough: set[CostKind] = set()
        self.devices: set[str] = set()
        own = {job.id: job.shared_id for job in done}
        stored = folder.stored_ids()
        for trial_id in sorted(stored, key=lambda name: name not in own)[:MOST_RECORDS]:
            if (record := folder.record(trial_id)) and record.status == "done" and record.seconds:
                self._learn_from(record)
        summaries = [name for name in folder.storage.list("encoders") if name.endswith(".json")]
        self._trained = {*own.values(), *(name.removesuffix(".json") for name in summaries)}
        self._begun = {
            name.partition("-")[0] for name in folder.storage.list("checkpoints") if "-training" in name
        }

    def _learn_from(self, record: Record) -> None:
        if (timing := record.environment.get("timing")) is None:  # stored by an older release
            trained = bool(record.config.get("train.epochs")) and not record.info.get("reused_encoder")
            share, seconds = 0.6 * trained, record.seconds or 0
            timing = {"training": share * seconds, "rest": (1 - share) * seconds}
        self.learn(record.config, timing | {"device": record.environment.get("device", "cpu")})

    def learn(self, config: Mapping[str, Any], timing: Mapping[str, Any]) -> None:
        self.devices.add(timing["device"])
        for part, known in self._seconds.items():
            if timing.get(part) and (units := _units(config, part)):
                known.setdefault(_kind(config, part), []).append(timing[part] / units)
                if timing.get("rough") and part == "rest":
                    self._rough.add(_kind(config, part))

    @property
    def is_timed(self) -> bool:
        return any(self._seconds.values())

    def untimed(self, jobs: Iterable[Job]) -> list[tuple[Job, str]]:
        """A job for each part of which no like has been timed. One of each part comes first."""
        found: dict[str, dict[CostKind, Job]] = {"training": {}, "rest": {}}
        for job in {job.entry.setting: job for job in jobs}.values():
            for part, of_part in found.items():
                kind, is_stored = (
                    _kind(job.entry.config, part),
                    part == "training" and job.shared_id in self._trained,
                )
                if kind not in self._seconds[part] and _units(job.entry.config, part) and not is_stored:
                    of_part.setdefault(kind, job)
        training, rest = ([(job, part) for job in of_part.values()] for part, of_part in found.items())
        parts = training[:1] + rest[:1] + training[1:] + rest[1:]
        return sorted(parts, key=lambda pair: is_own_loop(pair[0].entry.config))  # it may use up all the time

    def _part(self, config: Mapping[str, Any], part: str) -> tuple[float, float]:
        """Its time, from the nearest kind that was timed; and the factor by which that may be off."""
        kind, known, units = _kind(config, part), self._seconds[part], _units(config, part)
        if not known:
            other = "rest" if part == "training" else "training"
            scale = (
                self._part(config, other)[0] / _UNTIMED[other] / max(_units(config, other), 1)
                if self.is_timed
                else 1
            )
            return units * _UNTIMED[part] * scale, _SPREAD["guessed"]
        nearest = kind if kind in known else min(known, key=lambda each: len(each ^ kind))
        is_sure = nearest == kind and kind not in self._rough
        return units * fmean(known[nearest]), _SPREAD["timed" if is_sure else "guessed"]

    def work(self, jobs: Iterable[Job], queued: bool = False) -> dict[str, Work]:
        """By job. A training that several share counts once; for `queued` jobs, in later calls too."""
        trained, found = self._trained if queued else set(self._trained), {}
        parts: dict[str, list[tuple[float, float]]] = {}
        for job in jobs:
            if job.entry.setting not in parts:
                parts[job.entry.setting] = [
                    self._part(job.entry.config, part) for part in ("training", "rest")
                ]
            (training, training_off), (rest, rest_off) = parts[job.entry.setting]
            training, resumed = training * (job.shared_id not in trained), job.id in self._begun
            trained.add(job.shared_id)
            low = training / training_off * (not resumed) + rest / rest_off
            if is_own_loop(job.entry.config) and rest_off != _SPREAD["timed"]:
                rest_off = math.inf
            found[job.id] = Work(training, rest, resumed, low, training * training_off + rest * rest_off)
        return found


def side_by_side(seconds: Iterable[float], slots: int) -> float:
    """The time until the last ends, if each starts as soon as a slot is free."""
    ends = [0.0] * slots
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)
