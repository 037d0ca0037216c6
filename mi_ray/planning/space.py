"""A search space, how one is laid over another, and the points that it holds."""

import itertools
import math
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field

from mi_ray.config.base import FromFile, Section
from mi_ray.config.measures import built_in_measures
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.errors import InputError, unknown
from mi_ray.planning.axes import Axis, Grid, Sampled, as_axis, as_setting, is_axis

MAX_TRIALS = 100_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class SearchConfig(Section):
    metric: str = Field("accuracy", description="Any column. The search sees it on validation images only.")
    mode: Literal["max", "min"] | None = Field(
        None, description="Unset: the metric's own [direction](measures.md), else `max`."
    )
    task: str | None = Field(None, description="The task whose row is read. Unset: the main task.")
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS, description="Trials in all. Unset: 20, or by time.")
    minutes: float | None = Field(None, gt=0, description="No new trial starts after this long in one run.")
    algorithm: Literal["tpe", "random"] = Field("tpe", description="Optuna's TPE, or random search.")
    asha: bool = Field(True, description="Stop weak trials during encoder training.")
    grace: int = Field(1, ge=1, description="Epochs that every trial gets.")
    reduction: float = Field(3, gt=1, description="At each rung, one trial in this many goes on.")
    seed: int = Field(0, ge=0, description="Seeds the sampler.")

    @property
    def maximise(self) -> bool:
        measure = built_in_measures().get(self.metric)
        return self.mode == "max" if self.mode else not (measure and measure.direction == "lower")


class Layer(Section):
    """The keys of a sweep, or of one of its presets."""

    base: dict[str, Any] | None = Field(None, description="Settings of every trial, nested or dotted.")
    grid: dict[str, Any] | None = Field(None, description="Key: list of values. Every combination runs.")
    sample: dict[str, Any] | None = Field(
        None,
        description="Key: `{uniform: [a, b]}`, `{loguniform: [a, b]}`, `{integer: [a, b]}` or `{choice: […]}`.",
    )
    samples: int | None = Field(
        None, ge=1, description="Draws from the sampled axes, without a search; 10 if unset."
    )
    arms: dict[str, dict[str, Any]] | None = Field(
        None, description="Name: settings. Alternatives that differ in several keys; the `arm` column."
    )
    variables: dict[str, Any] | None = Field(
        None, description="Name: text that replaces `${name}` in any value. `--set name=…` changes it."
    )
    seeds: int | list[int] | None = Field(
        None, description="How many seeds, counting from `seed`; or a list."
    )
    control: bool | None = Field(
        None, description="Add an untrained control for each encoder, data set and seed."
    )
    search: SearchConfig | None = None


def _settings(base: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: as_setting(key, value) for key, value in flatten(base or {}, is_axis).items()}


@dataclass(frozen=True)
class Point:
    arm: str | None
    settings: dict[str, Any]  # dotted; fixed and varied together
    varied: dict[str, Any]


@dataclass(frozen=True)
class Space:
    settings: dict[str, Any] = field(default_factory=dict)  # dotted key -> a value or an axis
    arms: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    seeds: int | list[int] = 1
    samples: int = 10
    control: bool = False
    search: SearchConfig | None = None

    def under(self, layer: Layer, above_arms: bool = False) -> "Space":
        """This space with `layer` on top. `above_arms`: its settings also replace those of the arms."""
        changes = _settings(layer.base)
        for axes in (layer.grid, layer.sample):
            for key, value in flatten(axes or {}, is_axis).items():
                changes.pop(key, None)  # an axis takes the place of a single value
                changes[key] = as_axis(key, value)
        variables = self.variables | (layer.variables or {})
        for name in changes.keys() & variables.keys():
            if isinstance(changes[name], Axis):
                raise InputError(f"{name} is a variable and cannot be an axis. Use --set {name}=VALUE.")
            variables[name] = changes.pop(name)
        searched = layer.search.model_dump(exclude_unset=True) if layer.search else {}
        searched |= {key[7:]: changes.pop(key) for key in list(changes) if key.startswith("search.")}
        search = _search_with(self.search, searched) if searched or layer.search else self.search
        arms = self.arms if layer.arms is None else {name: _settings(arm) for name, arm in layer.arms.items()}
        if (picked := changes.pop("arm", None)) is not None:
            names = [str(name) for name in (picked.values if isinstance(picked, Axis) else [picked])]
            for name in set(names) - set(arms):
                raise unknown("arm", name, arms)
            arms = {name: arms[name] for name in names}
        if above_arms and layer.arms is None:
            arms = {name: _without(arm, changes) for name, arm in arms.items()}
        return Space(
            settings=_overlay(self.settings, changes),
            arms=arms,
            variables=variables,
            seeds=self.seeds if layer.seeds is None else layer.seeds,
            samples=layer.samples or self.samples,
            control=self.control if layer.control is None else layer.control,
            search=search,
        )

    def by_arm(self) -> dict[str | None, dict[str, Any]]:
        """Each arm's settings, with variables filled in. An arm that needs an unset variable is left out."""
        arms: dict[str | None, dict[str, Any]] = {}
        declared: list[tuple[str | None, dict[str, Any]]] = [*self.arms.items()] or [(None, {})]
        for name, arm in declared:
            settings = {key: self._filled(value) for key, value in _overlay(self.settings, arm).items()}
            if not any(_is_unset(value) for value in settings.values()):
                arms[name] = settings
        if not arms:
            unset = ", ".join(f"--set {name}=…" for name, value in self.variables.items() if value is None)
            raise InputError(f"Nothing can run until a variable is given: {unset}.")
        return arms

    def _filled(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, Axis):
            return replace(value, values=tuple(self._filled(item) for item in value.values))
        if isinstance(value, Mapping):
            return {key: self._filled(item) for key, item in value.items()}
        if not isinstance(value, str) or not (match := _VARIABLE.search(value)):
            return value
        if match[1] not in self.variables:
            raise unknown("variable", match[1], self.variables)
        if depth > 20:
            raise InputError(f"The variable {match[1]} refers to itself. Give it a plain value.")
        if (given := self.variables[match[1]]) is None:
            return _UNSET
        if match[0] != value:
            text, origin = value.replace(match[0], str(given)), given if match.start() == 0 else value
            given = FromFile.at(text, origin.folder) if isinstance(origin, FromFile) else text
        return self._filled(given, depth + 1)

    def points(self) -> Iterator[Point]:
        """Every grid point of every draw of every arm, for each seed in turn."""
        if not (seeds := len(self.seeds) if isinstance(self.seeds, list) else self.seeds) >= 1:
            raise InputError(f"seeds={self.seeds} leaves nothing to run. Use at least 1.")
        arms = self.by_arm()
        if (count := sum(self._size(settings, seeds) for settings in arms.values())) > MAX_TRIALS:
            raise InputError(
                f"This space has {count:,} trials; the limit is {MAX_TRIALS:,}. Sample it, or search."
            )
        for turn in range(seeds):
            for arm, settings in arms.items():
                if turn == 0 or not isinstance(settings.get("seed"), Axis):
                    yield from (self.point(arm, settings, varied, turn) for varied in self._varied(settings))

    def point(
        self, arm: str | None, settings: dict[str, Any], varied: dict[str, Any], turn: int = 0
    ) -> Point:
        chosen: dict[str, Any] = {}
        for key, value in (settings | varied).items():
            section = key.partition(".")[0]
            if section != key and not isinstance(varied.get(section, {}), Mapping):
                raise InputError(f"{section} is an axis, so {key} cannot be set. Use --grid {section}=A,B.")
            chosen |= flatten({key: value})
        if "seed" not in varied and isinstance(self.seeds, list):
            chosen["seed"] = self.seeds[turn]
        elif turn and str(first := chosen.get("seed", 0)).isdigit():
            chosen["seed"] = int(first) + turn
        return Point(arm, chosen, {key: value for key, value in varied.items() if key != "seed"})

    def _size(self, settings: dict[str, Any], seeds: int) -> int:
        draws = self.samples if any(isinstance(axis, Sampled) for axis in settings.values()) else 1
        grid = math.prod(len(axis.values) for axis in settings.values() if isinstance(axis, Grid))
        return draws * grid * (1 if isinstance(settings.get("seed"), Axis) else seeds)

    def _varied(self, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
        grids = {key: axis.values for key, axis in settings.items() if isinstance(axis, Grid)}
        sampled = {key: axis for key, axis in settings.items() if isinstance(axis, Sampled)}
        for draw in range(self.samples if sampled else 1):
            # Seeded by key and number, so that more samples or another axis leave earlier draws as they were.
            drawn = {key: axis.draw(random.Random(f"{key}:{draw}")) for key, axis in sampled.items()}
            for values in itertools.product(*grids.values()):
                yield dict(zip(grids, values, strict=True)) | drawn


_UNSET = object()


def _is_unset(value: Any) -> bool:
    inner = value.values if isinstance(value, Axis) else value.values() if isinstance(value, Mapping) else ()
    return value is _UNSET or any(map(_is_unset, inner))


def _overlay(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` on top, and last. A value for a whole section replaces its keys, unless it only lists keys."""
    merged = dict(settings)
    for changed, value in changes.items():
        adds_keys = isinstance(value, Axis) and all(isinstance(item, Mapping) for item in value.values)
        replaced = [
            key for key in merged if key == changed or (key.startswith(f"{changed}.") and not adds_keys)
        ]
        merged = {key: item for key, item in merged.items() if key not in replaced} | {changed: value}
    return merged


def _without(arm: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _overlay(arm, changes).items() if key not in changes}


def _search_with(search: SearchConfig | None, changes: dict[str, Any]) -> SearchConfig:
    merged = (search.model_dump() if search else {}) | changes
    layer = resolve_config(Layer, {"search": merged})
    assert layer.search is not None
    return layer.search
