"""Between dotted keys, as users write them, and typed configs."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from mi_ray.config.base import Section
from mi_ray.errors import InputError, unknown

S = TypeVar("S", bound=Section)
_PLAIN = (int, float, bool, str, type(None))


def flatten(settings: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda _: False) -> dict[str, Any]:
    """Nested or dotted keys, as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and not is_leaf(value)
        inner = (
            {f".{name}": item for name, item in flatten(value, is_leaf).items()} if nested else {"": value}
        )
        for suffix, item in inner.items():
            if f"{key}{suffix}" in flat:
                raise InputError(f"The key '{key}{suffix}' is given twice. Remove one.")
            flat[f"{key}{suffix}"] = item
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}

    def put(key: str, value: Any) -> None:
        *sections, last = key.split(".")
        place = nested
        for section in sections:
            if place.get(section) is None:
                place[section] = {}
            elif not isinstance(place[section], dict):
                raise InputError(
                    f"{section} is given whole, as {place[section]!r}, so {key} cannot be set too."
                )
            place = place[section]
        if not isinstance(value, Mapping):
            place[last] = value
            return
        if not isinstance(place.get(last), dict):  # a section keeps the dotted keys that came before it
            place[last] = {}
        for name, item in value.items():
            put(f"{key}.{name}", item)

    for key, value in flat.items():
        put(key, value)
    return nested


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    if any(part is Ellipsis for part in get_args(annotation)) or str(annotation).startswith("dict"):
        return None
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def fields_of(
    kind: type[Section], prefix: str = "", closed: tuple[type, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Each dotted key of a config class, with its pydantic field. `closed` sections are not entered."""
    for name, field in kind.model_fields.items():
        if field.exclude:  # worked out from the keys, and not one itself
            continue
        if (section := _section_in(field.annotation)) and section not in closed:
            yield from fields_of(section, f"{prefix}{name}.", closed)
        else:
            yield prefix + name, field


def resolve_config(kind: type[S], flat: Mapping[str, Any]) -> S:
    """Builds a config from dotted keys, or refuses with the key, the cause and the nearest valid key."""
    return validated(kind, nest(flat))


def validated(kind: type[S], nested: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(nested)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda item: item["type"] != "extra_forbidden")
        key = ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)
        if error["type"] == "extra_forbidden":
            given = next((name for name in flatten(nested) if name.startswith(f"{key}.")), key)
            keys = [name for name, _ in fields_of(kind)]
            same_ending = [name for name in keys if name.endswith(f".{given}")]
            raise unknown("config key", given, same_ending or keys) from None
        cause = error["msg"].removeprefix("Value error, ").rstrip(".")
        shown = key if isinstance(error["input"], Mapping) else f"{key}={error['input']!r}"
        raise InputError(f"{shown}: {cause}." if shown else f"{cause}.") from None


def plain(config: Section) -> dict[str, Any]:
    """Every key, dotted, with values that JSON can hold."""
    return flatten(config.model_dump(mode="json"))


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, BaseModel):
        return vars(value)
    return value if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, tuple) else {}


def rewrite(value: Any, kind: type | tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """A copy in which the outermost values of a type have been changed."""
    if isinstance(value, kind):
        return change(value)
    if not parts_of(value, kind):
        return value
    inner = {name: rewrite(part, kind, change) for name, part in _children(value).items()}
    if isinstance(value, BaseModel):
        return value.model_copy(
            update={name: part for name, part in inner.items() if part is not vars(value)[name]}
        )
    return tuple(inner.values()) if isinstance(value, tuple) else inner


def parts_of(value: Any, kind: type | tuple[type, ...], prefix: str = "") -> dict[str, Any]:
    """The outermost values of a type within a config, by key."""
    found: dict[str, Any] = {}
    for name, part in _children(value).items():
        if type(part) in _PLAIN:
            continue
        found |= (
            {f"{prefix}{name}": part} if isinstance(part, kind) else parts_of(part, kind, f"{prefix}{name}.")
        )
    return found


def label(value: Any) -> Any:
    """A setting as it appears in a table or on an axis."""
    if isinstance(value, Mapping):
        return " ".join(str(label(v)) if k == "name" else f"{k}={label(v)}" for k, v in value.items())
    if isinstance(value, list | tuple):
        return "+".join(str(label(item)) for item in value)
    return "none" if value is None else str(value) if isinstance(value, str | Path) else value
