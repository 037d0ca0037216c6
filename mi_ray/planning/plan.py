"""Turns points of a space into jobs, each with the id that names its record."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mi_ray.config.base import TrialConfig
from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import PIXELS
from mi_ray.config.resolve import label, parts_of, plain, resolve_config
from mi_ray.planning.inputs import Inputs, short_hash
from mi_ray.planning.space import Point
from mi_ray.plugins import Plugin, resolve
from mi_ray.store.manifest import Entry


@dataclass(repr=False)
class Job:
    """All that a worker needs to run one trial and store its record."""

    entry: Entry
    function: str  # module:function of the trainable
    config: TrialConfig  # with its images prepared
    shared_id: str
    fingerprints: dict[str, str]
    gpu_gib: float
    stamps: dict[Path, dict[str, tuple[int, int]]]
    plugins: dict[str, tuple[str, dict[str, bytes]]]
    reports_epochs: bool = False

    @property
    def id(self) -> str:
        return self.entry.id

    def __repr__(self) -> str:
        return self.id

    def __deepcopy__(self, memo: Any) -> "Job":
        return self  # Tune copies a trial's config many times, and never changes it


@dataclass(frozen=True)
class PlannedPoint:
    """A point, whatever its seed, and what came of it."""

    arm: str | None
    settings: dict[str, Any]
    config: TrialConfig
    trials: tuple[str, ...]  # their `setting` ids


def _as_resolved(key: str, value: Any, settings: dict[str, Any]) -> Any:
    """An axis's value as the trial really has it: typed, and after any --set on top."""
    if isinstance(value, Mapping):
        return {name: _as_resolved(f"{key}.{name}", item, settings) for name, item in value.items()}
    return value if settings.get(key) is None else settings[key]


def _baselines(config: TrialConfig, kinds: Collection[str]) -> list[TrialConfig]:
    untrained = config.control() if "untrained" in kinds and not config.is_control else None
    # Pixels have no weights to draw, so one seed serves for all.
    pixels = config.model_copy(update={"seed": 0}).on_pixels() if PIXELS in kinds else None
    return [each for each in (untrained, pixels) if each is not None]


@dataclass
class Planner:
    trainable: str
    config_class: str
    function: str
    inputs: Inputs = field(default_factory=Inputs)
    data: dict[str, dict[str, Any]] = field(default_factory=dict)  # fingerprint -> what the report says of it
    paths: set[Path] = field(default_factory=set)
    points: dict[str, PlannedPoint] = field(default_factory=dict)

    def jobs(self, points: Iterable[Point], control: bool | Collection[str] = False) -> list[Job]:
        """Checks every point before it opens any data, so that a mistyped setting is refused at once."""
        kind = resolve(self.config_class)
        configs = [(point, resolve_config(kind, point.settings)) for point in points]
        configs = [(point, self.inputs.sized_for_encoder(config)) for point, config in configs]
        jobs: dict[tuple[str, str | None], Job] = {}
        controls: dict[str, Job] = {}
        kinds = {"untrained"} if control is True else set(control or ())
        if any(point.settings.get("encoder.name") == PIXELS for point, _ in configs):
            kinds.discard(PIXELS)  # they are a setting of this sweep
        for point, declared in configs:
            self.paths |= set(parts_of(declared, Path).values())
            facts = self.inputs.facts(declared)
            trials = []
            for config in declared.fitted_to(facts):
                job = self._job(config, point, config.gpu_gib(facts))
                jobs.setdefault((job.id, point.arm), job)
                trials.append(job.entry.setting)
                compared = job  # with its control, and that with the pixels
                for baseline in _baselines(config, kinds):
                    if (key := baseline.model_dump_json()) not in controls:
                        need = baseline.gpu_gib(facts)
                        controls[key] = self._job(baseline, point, need, control_of=job.entry)
                    compared.entry.control_id, compared = controls[key].id, controls[key]
            own = {key: value for key, value in point.settings.items() if key != "seed"}
            self.points.setdefault(
                repr((point.arm, own)), PlannedPoint(point.arm, own, declared, tuple(trials))
            )
        planned = {job.id for job in jobs.values()}
        return [*jobs.values(), *{job.id: job for job in controls.values() if job.id not in planned}.values()]

    def _job(self, config: TrialConfig, point: Point, gpu_gib: float, control_of: Entry | None = None) -> Job:
        fingerprints: dict[str, str] = {}
        described, settings = self.inputs.describe(config, "", fingerprints), plain(config)
        trial_id = short_hash([self.trainable, described])
        shared = config.shared_part()
        axes = {key: label(_as_resolved(key, value, settings)) for key, value in point.varied.items()}
        is_pixels = config.is_control and settings.get("encoder.name") == PIXELS
        if control_of is not None or is_pixels:
            kept = ("data.", "critic.", "transfer.", *(() if is_pixels else ("encoder.",)))
            axes = {key: value for key, value in axes.items() if key.startswith(kept)}
            if "encoder.layer" in axes:  # the control of a trained head is the backbone
                axes["encoder.layer"] = label(settings["encoder.layer"])
        entry = Entry(
            id=trial_id,
            setting=short_hash(
                [self.trainable, {key: part for key, part in described.items() if key != "seed"}]
            ),
            arm=point.arm if control_of is None else None,
            axes=axes,
            control=config.is_control or control_of is not None,
            config=settings,
            versions=config.versions(),
            data={key: self._noted(section) for key, section in parts_of(config, DataConfig).items()},
        )
        prepared = self.inputs.prepared(config)
        return Job(
            entry=entry,
            function=self.function,
            config=prepared,
            shared_id=short_hash([self.trainable, self.inputs.describe(shared, "", {})])
            if shared
            else trial_id,
            fingerprints=fingerprints,
            gpu_gib=gpu_gib,
            stamps={path: self.inputs.stamps[path] for path in parts_of(prepared, Path).values()},
            plugins={
                str(plugin): self.inputs.plugins[plugin] for plugin in parts_of(config, Plugin).values()
            },
        )

    def _noted(self, section: DataConfig) -> str:
        images = self.inputs.images(section)
        self.data[images.fingerprint] = {
            "source": images.source,
            "stand_in": images.stand_in,
            "notes": list(images.notes),
            "side": images.side,
            "images": {split: len(rows) for split, rows in images.splits.items()},
        }
        return images.fingerprint
