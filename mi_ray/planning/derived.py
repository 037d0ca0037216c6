"""Tune's `sample_from`: a setting that is a function of the others, and perhaps of chance."""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mi_ray.config.base import name_or_plugin
from mi_ray.config.resolve import flatten, label
from mi_ray.errors import InputError
from mi_ray.plugins import Plugin
from mi_ray.text import for_json


class _Settings(dict[str, Any]):
    """Dotted keys, read as `config["train.lr"]`, `config["train"]["lr"]` or Tune's old `spec.config.train.lr`."""

    def __missing__(self, key: str) -> Any:
        inner = {name[len(key) + 1 :]: value for name, value in self.items() if name.startswith(f"{key}.")}
        if not inner and key != "config":
            raise KeyError(key)
        return _Settings(inner) if inner else self

    def __getattr__(self, key: str) -> Any:
        return self[key]


@contextmanager
def _seeded(name: str) -> Iterator[None]:
    before = random.getstate(), np.random.get_state()
    random.seed(name)
    np.random.seed(random.getrandbits(32))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


@dataclass(frozen=True, eq=False)
class Derived:
    """It keeps the values that it gave. A sweep file holds those in its place, since a lambda has no name."""

    function: Callable[..., Any] | None
    given: dict[str, Any] = field(default_factory=dict)  # point -> value
    values: tuple[Any, ...] = ()  # it lists none

    @classmethod
    def of(cls, key: str, source: Any) -> "Derived":
        if isinstance(source, Mapping):
            return cls(None, dict(source))
        if isinstance(source, str) and isinstance(plugin := name_or_plugin(source), Plugin):
            source = plugin.load()
        if not callable(source):
            raise InputError(f"{key}: sample_from takes a function, or module:function; not {source!r}.")
        return cls(source)

    def declared(self) -> dict[str, Any]:
        return {"sample_from": self.given}

    def value(self, key: str, point: str, settings: Mapping[str, Any]) -> Any:
        if self.function is not None:
            arguments = [_Settings(settings)] if inspect.signature(self.function).parameters else []
            with _seeded(f"{key}:{point}"):
                self.given[point] = for_json(self.function(*arguments))
        if point not in self.given:
            raise InputError(
                f"{key} came from a Python function, and this point is new. Run that script again."
            )
        return self.given[point]


def _typed(value: Any) -> Any:
    """YAML and --set leave numbers such as 1e-3 as text."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(value)
    return value


def with_derived(
    arm: str | None, settings: Mapping[str, Any], varied: dict[str, Any], draw: int
) -> dict[str, Any]:
    """`varied`, and a value for each derived key that it lacks. One may depend on another."""
    waiting = [key for key, axis in settings.items() if isinstance(axis, Derived) and key not in varied]
    point, varied = f"{arm or ''} {draw} {label(varied)}".strip() if waiting else "", dict(varied)
    while waiting:
        known = {key: value for key, value in (dict(settings) | varied).items() if key not in waiting}
        typed = {
            name: _typed(item) for key, value in known.items() for name, item in flatten({key: value}).items()
        }
        problems = {}
        for key in waiting:
            try:
                varied[key] = settings[key].value(key, point, typed)
            except InputError:
                raise
            except Exception as error:
                problems[key] = error
        if len(problems) == len(waiting):
            cause = repr(problems[waiting[0]])
            raise InputError(
                f"{waiting[0]}: its sample_from raised {cause}. It sees only keys that the sweep sets."
            )
        waiting = list(problems)
    return varied
