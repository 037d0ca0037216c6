"""The ways a setting can vary: a grid of values, a range to sample, or a function of the other settings.

A listed value may hold axes of its own, which vary only where that value is chosen: a conditional space.
"""

import itertools
import math
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mi_ray.errors import InputError
from mi_ray.planning.derived import Derived


@dataclass(frozen=True)
class Grid:
    values: tuple[Any, ...]

    def declared(self) -> dict[str, Any]:
        return {"grid_search": list(self.values)}


@dataclass(frozen=True)
class Sampled:
    """`choice` among `values`; or a range between two `values`, both included, in multiples of `step`."""

    kind: str
    values: tuple[Any, ...]
    step: float | None = None

    @property
    def is_whole(self) -> bool:
        return self.kind.endswith("integer")

    @property
    def is_log(self) -> bool:
        return self.kind.startswith("log")

    def draw(self, rng: random.Random) -> Any:
        if self.kind == "choice":
            return rng.choice(self.values)
        if self.kind == "integer" and not self.step:
            return rng.randint(*self.values)
        # Half a step beyond each end, so that the ends are as likely as their neighbours.
        half = (self.step or self.is_whole) / 2
        low, high = self.values[0] - half, self.values[1] + half
        return self.snapped(
            math.exp(rng.uniform(math.log(low), math.log(high))) if self.is_log else rng.uniform(low, high)
        )

    def snapped(self, value: float) -> Any:
        if not (step := self.step or int(self.is_whole)):
            return value
        nearest = min(max(round(value / step) * step, self.values[0]), self.values[1])
        return round(nearest) if self.is_whole else float(f"{nearest:.12g}")

    def declared(self) -> dict[str, Any]:
        return {self.kind: [*self.values, *[self.step] * bool(self.step)]}


Axis = Grid | Sampled | Derived
SAMPLERS = ("uniform", "loguniform", "integer", "loginteger", "choice")
# Tune's names. As in Tune, a range of whole numbers leaves out its upper end unless it has a step above 1.
_TUNE_S = {"quniform": "uniform", "qloguniform": "loguniform"}
_TUNE_S |= {f"{q}{log}randint": f"{log}integer" for q in ("", "q") for log in ("", "log")}


def _kind_of(value: Any) -> str | None:
    if not isinstance(value, Mapping) or len(value) != 1:
        return None
    name = str(next(iter(value))).replace("-", "").replace("_", "")
    return name if name in (*SAMPLERS, *_TUNE_S, "gridsearch", "samplefrom") else None


def is_axis(value: Any) -> bool:
    return _kind_of(value) is not None


def is_listed(axis: Axis) -> bool:
    return isinstance(axis, Grid) or (isinstance(axis, Sampled) and axis.kind == "choice")


def axes_in(value: Any) -> list[Axis]:
    """The outermost axes within a value."""
    if isinstance(value, Mapping):
        return [axis for item in value.values() for axis in axes_in(item)]
    return [value] if isinstance(value, Axis) else []


def is_drawn(setting: Any) -> bool:
    """Whether chance has a part in its values."""
    return any(not isinstance(axis, Grid) or any(map(is_drawn, axis.values)) for axis in axes_in(setting))


def settled(name: str, setting: Any, pick: Callable[[str, Any], Any]) -> Any:
    """A value without axes. `pick(name, axis)` gives a number in a range, or a position in a list."""
    if isinstance(setting, Mapping) and axes_in(setting):
        return {key: settled(f"{name}.{key}", item, pick) for key, item in setting.items()}
    if not isinstance(setting, Grid | Sampled):
        return setting
    picked = pick(name, setting)
    if isinstance(setting, Sampled) and not is_listed(setting):
        return setting.snapped(picked)
    return settled(f"{name}[{picked}]", setting.values[picked], pick)


def drawn(key: str, setting: Any, draw: int) -> Any:
    """Seeded by name and number, so that more samples or another axis leave earlier draws as they were."""

    def pick(name: str, axis: Any) -> Any:
        rng = random.Random(f"{name}:{draw}")
        return rng.randrange(len(axis.values)) if is_listed(axis) else axis.draw(rng)

    return settled(key, setting, pick)


def rounded(key: str, setting: Any, whole_keys: Collection[str]) -> Any:
    """A continuous range on a key that takes whole numbers becomes a range of those."""
    if isinstance(setting, Mapping):
        return {
            name: rounded(f"{key}.{name}".lstrip("."), item, whole_keys) for name, item in setting.items()
        }
    if isinstance(setting, Grid | Sampled) and is_listed(setting):
        return replace(setting, values=tuple(rounded(key, item, whole_keys) for item in setting.values))
    if not isinstance(setting, Sampled) or setting.is_whole or key not in whole_keys:
        return setting
    low, high = math.ceil(setting.values[0]), math.floor(setting.values[1])
    if low >= high:
        raise InputError(
            f"{key} takes whole numbers, and {list(setting.values)} holds fewer than two. Widen it."
        )
    step = int(setting.step) if setting.step and float(setting.step).is_integer() else None
    return Sampled("loginteger" if setting.is_log else "integer", (low, high), step)


def _from_ray(key: str, domain: Any) -> dict[str, Any]:
    """Reads `tune.uniform` and its kin by their attributes, so that planning needs no Ray."""
    kind, sampler = type(domain).__name__, domain.get_sampler()
    step = [sampler.q] if hasattr(sampler, "q") else []
    log = {"Uniform": "", "LogUniform": "log"}.get(str(sampler.sampler if step else sampler))
    if kind == "Categorical":
        return {"choice": domain.categories}
    if kind == "Function":
        return {"sample_from": domain.func}
    if kind in ("Float", "Integer") and log is not None:
        return {f"{log}{'uniform' if kind == 'Float' else 'randint'}": [domain.lower, domain.upper, *step]}
    raise InputError(
        f"{key}: use one of Tune's bounded spaces, such as tune.choice, tune.uniform, tune.loguniform or "
        "tune.randint; or tune.sample_from."
    )


def _range(key: str, name: str, values: tuple[Any, ...]) -> Sampled:
    kind = _TUNE_S.get(name, name)
    try:
        low, high, *steps = (int(str(end)) if kind.endswith("integer") else float(end) for end in values)
        (step,) = steps if steps or name.startswith("q") else [None]
    except (TypeError, ValueError):
        takes = "three numbers, [low, high, step]" if name.startswith("q") else "two numbers, [low, high]"
        raise InputError(f"{key}: {name} takes {takes}, not {list(values)}.") from None
    if not (0 if kind.startswith("log") else -math.inf) < low < high < math.inf:
        needs = "0 < low < high" if kind.startswith("log") else "low < high"
        raise InputError(f"{key}: {name} needs {needs}, not [{low}, {high}].")
    if kind.endswith("integer") and step in (None, 1):
        return Sampled(kind, (low, high - name.endswith("randint")))
    if step is None:
        return Sampled(kind, (low, high))
    if not 0 < step <= high - low:
        raise InputError(f"{key}: the step of {name} must be above 0 and fit in [{low}, {high}], not {step}.")
    ends = max(math.ceil(low / step - 1e-9), 1 if low > 0 else -math.inf), math.floor(high / step + 1e-9)
    return Sampled(kind, tuple(type(low)(round(end * step, 12)) for end in ends), step)


def _inner(key: str, value: Any) -> Any:
    """A listed value, with the axes that it declares."""
    if isinstance(value, Mapping) and not is_axis(value):
        return {name: _inner(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(setting := as_setting(key, value), Derived):
        raise InputError(f"{key}: sample_from cannot stand inside another axis. Give it a key of its own.")
    return setting


def _spread_out(value: Any) -> list[Any]:
    """The values of a grid within a grid."""
    if isinstance(value, Mapping):
        return [
            dict(zip(value, each, strict=True))
            for each in itertools.product(*map(_spread_out, value.values()))
        ]
    return list(value.values) if isinstance(value, Grid) else [value]


def as_setting(key: str, value: Any) -> Any:
    """An axis if `value` declares one; otherwise the value itself."""
    if hasattr(value, "get_sampler"):
        value = _from_ray(key, value)
    if (kind := _kind_of(value)) is None:
        return value
    (listed,) = value.values()
    if kind == "samplefrom":
        return Derived.of(key, listed)
    if isinstance(listed, str | Mapping) or not hasattr(listed, "__iter__"):
        listed = [] if listed is None else [listed]
    values = tuple(listed.tolist() if hasattr(listed, "tolist") else listed)
    if not values:
        raise InputError(f"The axis {key} is empty. Give it at least one value, or remove it.")
    if kind == "gridsearch":
        return Grid(tuple(each for item in values for each in _spread_out(_inner(key, item))))
    if kind == "choice":
        return Sampled(kind, tuple(_inner(key, item) for item in values))
    return _range(key, kind, values)


def as_axis(key: str, value: Any) -> Axis:
    """Like `as_setting`, but a plain list is a grid."""
    setting = as_setting(key, value)
    return setting if isinstance(setting, Axis) else as_setting(key, {"grid_search": value})
