"""The ways a setting can vary: a grid of values, or a range to sample."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mi_ray.errors import InputError


@dataclass(frozen=True)
class Grid:
    values: tuple[Any, ...]

    def declared(self) -> dict[str, Any]:
        return {"grid_search": list(self.values)}


@dataclass(frozen=True)
class Sampled:
    """`choice` among `values`; or a range between two `values`, both included."""

    kind: str
    values: tuple[Any, ...]

    def draw(self, rng: random.Random) -> Any:
        if self.kind == "choice":
            return rng.choice(self.values)
        if self.kind == "integer":
            return rng.randint(*self.values)
        if self.kind == "uniform":
            return rng.uniform(*self.values)
        return math.exp(rng.uniform(*map(math.log, self.values)))

    def declared(self) -> dict[str, Any]:
        return {self.kind: list(self.values)}


Axis = Grid | Sampled
SAMPLERS = ("uniform", "loguniform", "integer", "choice")


def _kind_of(value: Any) -> str | None:
    if not isinstance(value, Mapping) or len(value) != 1:
        return None
    name = str(next(iter(value))).replace("-", "").replace("_", "")
    return name if name in (*SAMPLERS, "gridsearch") else None


def is_axis(value: Any) -> bool:
    return _kind_of(value) is not None


def _from_ray(key: str, domain: Any) -> dict[str, Any]:
    """Reads `tune.uniform` and its kin by their attributes, so that planning needs no Ray."""
    kind, sampler = type(domain).__name__, str(domain.get_sampler())
    if kind == "Categorical":
        return {"choice": domain.categories}
    if kind == "Float" and sampler in ("Uniform", "LogUniform"):
        return {sampler.lower(): [domain.lower, domain.upper]}
    if kind == "Integer" and sampler == "Uniform":
        return {"integer": [domain.lower, domain.upper - 1]}
    raise InputError(
        f"{key}: use tune.grid_search, tune.choice, tune.uniform, tune.loguniform or tune.randint."
    )


def as_setting(key: str, value: Any) -> Any:
    """A `Grid` or a `Sampled` if `value` declares one; otherwise the value itself."""
    if hasattr(value, "get_sampler"):
        value = _from_ray(key, value)
    if (kind := _kind_of(value)) is None:
        return value
    (listed,) = value.values()
    if isinstance(listed, str | Mapping) or not hasattr(listed, "__iter__"):
        listed = [] if listed is None else [listed]
    values = tuple(listed.tolist() if hasattr(listed, "tolist") else listed)
    if not values:
        raise InputError(f"The axis {key} is empty. Give it at least one value, or remove it.")
    if kind == "gridsearch":
        return Grid(values)
    if kind == "choice":
        return Sampled(kind, values)
    try:
        low, high = (int(str(end)) if kind == "integer" else float(end) for end in values)
    except (TypeError, ValueError):
        raise InputError(f"{key}: {kind} takes two numbers, [low, high], not {list(values)}.") from None
    if not (0 if kind == "loguniform" else -math.inf) < low < high < math.inf:
        needs = "0 < low < high" if kind == "loguniform" else "low < high"
        raise InputError(f"{key}: {kind} needs {needs}, not [{low}, {high}].")
    return Sampled(kind, (low, high))


def as_axis(key: str, value: Any) -> Axis:
    """Like `as_setting`, but a plain list is a grid."""
    setting = as_setting(key, value)
    return setting if isinstance(setting, Axis) else as_setting(key, {"grid_search": value})
