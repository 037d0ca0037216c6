"""A search space, how one is laid over another, and the points that it holds."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mi_ray.config.base import FromFile
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.errors import InputError, unknown
from mi_ray.planning.axes import Axis, Grid, Sampled, as_axis, as_setting, drawn, is_axis, is_drawn, rounded
from mi_ray.planning.derived import with_derived
from mi_ray.planning.sweep_keys import MAX_TRIALS, DecideConfig, Layer, SearchConfig, TuneConfig
from mi_ray.store.manifest import BASE_ARM

FIRST_LOOK = 3  # the seeds that `decide` starts with, unless `seeds` asks for more
_VARIABLE = re.compile(r"\$\{(\w+)\}")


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
    control: bool | tuple[str, ...] = False
    search: SearchConfig | None = None
    is_ablation: bool = False  # each arm is a change to the settings, whatever is laid on top of those
    tuned: dict[str, Any] = field(default_factory=dict)  # dotted key -> an axis
    tune: TuneConfig | None = None
    decide: DecideConfig | None = None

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
        search = _section_with("search", self.search, layer.search, changes)
        decide = _section_with("decide", self.decide, layer.decide, changes)
        tuned, tune = self._tuning_with(layer, changes)
        arms, is_ablation = self._arms_with(layer, changes, above_arms)
        settings = _overlay(self.settings, changes)
        return Space(
            settings={
                key: value
                for key, value in settings.items()
                if not (key in tuned and isinstance(value, Axis))
            },
            arms=arms,
            variables=variables,
            seeds=self.seeds if layer.seeds is None else layer.seeds,
            samples=layer.samples or self.samples,
            control=self.control if layer.control is None else layer.control,
            search=search,
            is_ablation=is_ablation,
            tuned=tuned,
            tune=tune if tuned else None,
            decide=decide,
        )

    def _arms_with(
        self, layer: Layer, changes: dict[str, Any], above: bool
    ) -> tuple[dict[str, dict[str, Any]], bool]:
        declared, is_ablation = layer.arms, self.is_ablation and layer.arms is None
        if layer.ablate is not None:
            if layer.arms is not None:
                raise InputError("`ablate` makes the arms, so `arms` cannot be given too. Keep one.")
            if layer.ablate.get(BASE_ARM) or not layer.ablate.keys() - {BASE_ARM}:
                raise InputError(f"`ablate` takes NAME: {{KEY: VALUE}}, with names other than {BASE_ARM!r}.")
            declared, is_ablation = {BASE_ARM: {}} | layer.ablate, True
        arms = self.arms if declared is None else {name: _settings(arm) for name, arm in declared.items()}
        if (picked := changes.pop("arm", None)) is not None:
            names = [str(name) for name in (picked.values if isinstance(picked, Axis) else [picked])]
            for name in set(names) - set(arms):
                raise unknown("arm", name, arms)
            arms = {name: arms[name] for name in [BASE_ARM] * is_ablation + names}
        if above and declared is None and not is_ablation:
            arms = {name: _without(arm, changes) for name, arm in arms.items()}
        return arms, is_ablation

    def _tuning_with(self, layer: Layer, changes: dict[str, Any]) -> tuple[dict[str, Any], TuneConfig]:
        """A value for a key that an earlier layer tunes pins it."""
        given = flatten(layer.tune or {}, is_axis) | _taken("tune", changes)
        options = {key: given.pop(key) for key in TuneConfig.model_fields if key in given}
        if changes.get("tune", ...) is None:
            del changes["tune"]
            return {}, TuneConfig()
        for key in (key for key in given if key == "seed" or isinstance(changes.get(key), Axis)):
            raise InputError(f"{key} cannot be both tuned and compared. Take it out of `tune`.")
        kept = {key: axis for key, axis in self.tuned.items() if key not in changes}
        if layer.tune is not None and not (kept or given):
            raise InputError("`tune` needs something to vary, such as {train.lr: [0.001, 0.003, 0.01]}.")
        try:
            tune = resolve_config(TuneConfig, (self.tune.model_dump() if self.tune else {}) | options)
        except InputError as error:
            raise InputError(f"tune.{error}") from None
        return kept | {key: as_axis(key, value) for key, value in given.items()}, tune

    def with_whole_numbers(self, keys: Collection[str]) -> "Space":
        """Continuous ranges on these keys are rounded."""
        arms = {name: rounded("", arm, keys) for name, arm in self.arms.items()}
        return replace(
            self, settings=rounded("", self.settings, keys), arms=arms, tuned=rounded("", self.tuned, keys)
        )

    @property
    def first_seeds(self) -> int:
        if not (count := len(self.seeds) if isinstance(self.seeds, list) else self.seeds) >= 1:
            raise InputError(f"seeds={self.seeds} leaves nothing to run. Use at least 1.")
        if self.decide and count > self.decide.max_seeds:
            raise InputError(
                f"seeds={count} is more than decide.max_seeds={self.decide.max_seeds}. Raise that."
            )
        return max(count, min(FIRST_LOOK, self.decide.max_seeds)) if self.decide else count

    @property
    def most_seeds(self) -> int:
        return self.decide.max_seeds if self.decide else self.first_seeds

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
        if isinstance(value, Grid | Sampled):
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
        seeds, arms = self.first_seeds, self.by_arm()
        if (count := sum(self._size(settings, seeds) for settings in arms.values())) > MAX_TRIALS:
            raise InputError(
                f"This space has {count:,} trials; the limit is {MAX_TRIALS:,}. Sample it, or search."
            )
        for turn in range(seeds):
            for arm, settings in arms.items():
                if turn == 0 or not isinstance(settings.get("seed"), Axis):
                    yield from (
                        self.point(arm, settings, varied, turn) for varied in self._varied(arm, settings)
                    )

    def point(
        self, arm: str | None, settings: dict[str, Any], varied: dict[str, Any], turn: int = 0
    ) -> Point:
        chosen: dict[str, Any] = {}
        for key, value in (settings | varied).items():
            section = key.partition(".")[0]
            if section != key and not isinstance(varied.get(section, {}), Mapping):
                raise InputError(f"{section} is an axis, so {key} cannot be set. Use --grid {section}=A,B.")
            chosen |= flatten({key: value})
        point = Point(arm, chosen, {key: value for key, value in varied.items() if key != "seed"})
        return point if "seed" in varied else self.at_turn(point, turn)

    def at_turn(self, first: Point, turn: int) -> Point:
        """A point with a later one of its seeds. Beyond a list of seeds, they count on from its largest."""
        if isinstance(self.seeds, list):
            seed = (
                self.seeds[turn] if turn < len(self.seeds) else max(self.seeds) + 1 + turn - len(self.seeds)
            )
        elif turn and str(start := first.settings.get("seed", 0)).isdigit():
            seed = int(start) + turn
        else:
            return first
        return replace(first, settings=first.settings | {"seed": seed})

    def _size(self, settings: dict[str, Any], seeds: int) -> int:
        draws = self.samples if is_drawn(settings) else 1
        grid = math.prod(len(axis.values) for axis in settings.values() if isinstance(axis, Grid))
        return draws * grid * (1 if isinstance(settings.get("seed"), Axis) else seeds)

    def _varied(self, arm: str | None, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for draw in range(self.samples if is_drawn(settings) else 1):
            grids = {
                key: [drawn(key, value, draw) for value in axis.values]
                for key, axis in settings.items()
                if isinstance(axis, Grid)
            }
            sampled = {
                key: drawn(key, axis, draw) for key, axis in settings.items() if isinstance(axis, Sampled)
            }
            for values in itertools.product(*grids.values()):
                yield with_derived(arm, settings, dict(zip(grids, values, strict=True)) | sampled, draw)


_UNSET = object()


def _is_unset(value: Any) -> bool:
    inner = value.values if isinstance(value, Axis) else value.values() if isinstance(value, Mapping) else ()
    return value is _UNSET or any(map(_is_unset, inner))


def _overlay(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` on top, and last. A value for a whole section replaces its keys, unless it only lists keys."""
    merged = dict(settings)
    for changed, value in changes.items():
        adds_keys = isinstance(value, Grid | Sampled) and all(
            isinstance(item, Mapping) for item in value.values
        )
        replaced = [
            key for key in merged if key == changed or (key.startswith(f"{changed}.") and not adds_keys)
        ]
        merged = {key: item for key, item in merged.items() if key not in replaced} | {changed: value}
    return merged


def _without(arm: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _overlay(arm, changes).items() if key not in changes}


def _taken(section: str, changes: dict[str, Any]) -> dict[str, Any]:
    """Removes `section.KEY` from `changes`, as --set gives it."""
    return {
        key[len(section) + 1 :]: changes.pop(key) for key in list(changes) if key.startswith(f"{section}.")
    }


def _section_with(name: str, earlier: Any, given: Any, changes: dict[str, Any]) -> Any:
    """`search` or `decide`, with a layer's keys on top. `--set decide=null` turns it off."""
    keys = (given.model_dump(exclude_unset=True) if given else {}) | _taken(name, changes)
    if name in changes and changes[name] is None:
        return changes.pop(name)
    if not (keys or given):
        return earlier
    return getattr(resolve_config(Layer, {name: (earlier.model_dump() if earlier else {}) | keys}), name)
