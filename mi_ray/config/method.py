"""`method.name` and its arguments, and the defaults that a method lays under the other keys."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_serializer

from mi_ray.config.augment import MAX_VIEWS, ViewConfig
from mi_ray.config.base import Section, name_or_plugin, one_of
from mi_ray.config.method_signature import MethodSignature, signature_of
from mi_ray.config.resolve import flatten, label, nest
from mi_ray.errors import InputError, unknown
from mi_ray.methods.configs import METHODS
from mi_ray.plugins import Plugin

# `train` keys that a method replaces
OF_TRAIN_LOSS = ("loss", "temperature", "head_hidden", "head_dim", "augment_class")
OPEN_TO_DEFAULTS = ("train", "augment", "views")


class MethodConfig(Section):
    name: Annotated[str, one_of("method", METHODS, plugins=True)] = Field(
        "simclr",
        description=", ".join(f"`{name}`" for name in METHODS) + ", or `module:name` of a `Method` or a "
        "training function. Its [arguments](#method) are keys too. Unset: `train.loss`.",
    )
    arguments: dict[str, Any] = Field({}, exclude=True)  # all of them, with their defaults filled in
    is_loop: bool = Field(False, exclude=True)
    needs_labels: bool = Field(False, exclude=True)
    fewest_views: int = Field(1, exclude=True)

    @model_serializer
    def _as_keys(self) -> dict[str, Any]:
        return {"name": str(self.name), **self.arguments}


def unused_keys(method: MethodConfig | None, section: str, keys: Iterable[str]) -> list[str]:
    """Those keys of `train`, `augment` or `views` that have no effect under this method."""
    if method is None:
        return []
    return [key for key in keys if method.is_loop or (section == "train" and key in OF_TRAIN_LOSS)]


@cache
def warn_once(message: str) -> None:
    logging.getLogger("mi_ray").warning(message)


def unasked_differences(base: Mapping[str, Any], arm: Mapping[str, Any], asked: Iterable[str]) -> list[str]:
    """Where two trials' dotted settings differ only because their methods bring other defaults."""
    if base.get("method.name") == arm.get("method.name"):
        return []
    keys = base.keys() & arm.keys()
    if "views.1.count" in keys:  # a view lists only the keys that it sets
        keys |= {key for key in (*base, *arm) if key.startswith("views.")}
    skipped = tuple(f"{key}." for key in (*asked, "train.pairing"))
    return [
        f"{key} ({label(arm.get(key))}, against {label(base.get(key))})"
        for key in sorted(keys)
        if key.partition(".")[0] in OPEN_TO_DEFAULTS
        and base.get(key) != arm.get(key)
        and not f"{key}.".startswith(skipped)
    ]


def _keys(section: Any, name: str) -> dict[str, Any]:
    if isinstance(section, BaseModel):
        return {key: getattr(section, key) for key in section.model_fields_set}
    if not isinstance(section, Mapping | None):
        raise InputError(f"{name} should hold keys, not {section!r}.")
    return dict(section or {})


def _numbered(views: Any) -> dict[str, dict[str, Any]]:
    """A count, a list or numbered entries, as numbered entries."""
    if str(views).isdecimal() and int(views) <= MAX_VIEWS:
        views = [{}] * int(views)
    if isinstance(views, list | tuple):
        views = dict(enumerate(views, start=1))
    if not (views and isinstance(views, Mapping)) or not all(str(n).isdecimal() and int(n) for n in views):
        raise InputError(
            f"views should be a count from 1 to {MAX_VIEWS}, a list, or keys numbered from 1 such as "
            f"views.2.size; not {views!r}."
        )
    entries = {str(int(number)): _keys(view, f"views.{number}") for number, view in views.items()}
    for number, view in entries.items():
        for key in view.keys() - ViewConfig.model_fields.keys():
            keys = [f"views.{number}.{name}" for name in ViewConfig.model_fields]
            raise unknown("config key", f"views.{number}.{key}", keys)
    return entries


def _laid_over(views: dict[str, dict[str, Any]], given: Any) -> dict[str, dict[str, Any]]:
    """Numbered keys change the entries; a count or a list replaces them."""
    if given is None:
        return views
    changes, kept = _numbered(given), views if isinstance(given, Mapping) else {}
    return {n: kept.get(n, {}) | changes.get(n, {}) for n in sorted(kept | changes, key=int)}


def _views(default: Any, given: Any, augment: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """An explicit `augment` key wins over a method's own value for one view, but not over a range of crops."""
    views = {}
    for number, view in _laid_over(_numbered(2), default).items():
        protected = ("crop_scale", "crop_max") if "crop_max" in view else ()
        views[number] = {key: value for key, value in view.items() if key not in augment or key in protected}
    return _laid_over(views, given)


def _pairing(name: str, signature: MethodSignature, given: Any) -> Any:
    """`supcon` stands for views of one image whose class the loss uses."""
    if signature.needs_labels:
        return "supcon" if given == "simclr" else given
    if str(given).startswith("supcon"):
        raise InputError(
            f"train.pairing={given}: {name} does not say that it needs labels. "
            "Use method.name=supcon, or set needs_labels = True in your class."
        )
    return given


def with_method_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """A trial's nested settings, with its method's arguments checked and its defaults filled in."""
    method = settings.get("method")
    if isinstance(method, MethodConfig):
        method = {"name": method.name, **method.arguments}
    arguments = dict(method) if isinstance(method, Mapping) else {"name": method}
    if (given_name := arguments.pop("name", None)) is None:
        stray = [f"method.{key}" for key, value in arguments.items() if value is not None]
        if stray := stray + ["views"] * (settings.get("views") is not None):
            raise InputError(f"{stray[0]} needs method.name. Set that, to simclr for example.")
        return settings | {"method": None}
    name = name_or_plugin(given_name)
    if not isinstance(name, Plugin) and name not in METHODS:
        raise unknown("method", name, METHODS)
    signature = signature_of(name)
    given = {section: _keys(settings.get(section), section) for section in ("train", "augment")}
    if (loss := given["train"].pop("loss", None)) is not None:
        raise InputError(f"method.name={name} and train.loss={loss} both say how to train. Remove one.")

    kind = MethodConfig(name=name, is_loop=signature.is_loop)
    idle = ["views"] if signature.is_loop and settings.get("views") is not None else []
    for section, keys in given.items():
        for key in unused_keys(kind, section, list(keys)):
            value = keys.pop(key)
            if section == "train" and key in signature.arguments and key not in arguments:
                arguments[key] = value
            else:
                idle.append(f"{section}.{key}")
    if idle:
        warn_once(f"With method.name={name}, these keys have no effect: {', '.join(idle)}.")
    facts = {"needs_labels": signature.needs_labels, "fewest_views": signature.fewest_views}
    method = kind.model_copy(update={"arguments": signature.checked(arguments), **facts})
    if signature.is_loop:
        return settings | given | {"method": method, "views": None}

    defaults = nest(flatten(signature.defaults))
    for section in defaults.keys() - set(OPEN_TO_DEFAULTS):
        raise InputError(f"The defaults of {name} may set {', '.join(OPEN_TO_DEFAULTS)}; not {section}.")
    train = defaults.get("train", {}) | given["train"]
    return settings | {
        "method": method,
        "train": train | {"pairing": _pairing(name, signature, train.get("pairing", "simclr"))},
        "augment": defaults.get("augment", {}) | given["augment"],
        "views": _views(defaults.get("views"), settings.get("views"), given["augment"]),
    }
