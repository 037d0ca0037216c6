"""Writes config.md, measures.md and api.md from the code. A test checks that they are current."""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import mi_ray
from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import Section
from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.measures import MEASURES, OF_TRAINING
from mi_ray.config.resolve import fields_of, flatten, label
from mi_ray.methods.configs import METHODS
from mi_ray.planning.sweep_keys import Layer
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES

ROOT = Path(__file__).resolve().parents[1]
CONFIG = """# Config keys

Write keys nested or dotted, in a [sweep file](sweeps.md) or as `--set KEY=VALUE`. A list is `a,b` in `--set`, and `a+b`
as one value of `--grid`; `null` unsets a key. Defaults are in brackets. A built-in sweep changes some, and its result
folder's `sweep.yaml` shows which.
"""
MEASURES_PAGE = """# Measures

`measure.only` takes the names in the first column. `probe` brings the probes for the other kinds of label along, and
`mi_class` brings `mi_label`, which brings `mi_label_linear`. A share runs from 0 to 1. [Methods](methods.md) defines
the measures, and [results](results.md) their intervals and ceilings.

| Name | Columns | Better | Needs | Cost |
| --- | --- | --- | --- | --- |"""
API = """# Python API

These names are public. `help()` gives each one's arguments, result and example, as does its source.
"""
LABELS = {"class": "classes", "measurement": "a measurement", "multi": "yes/no labels"}
SHARED = {"data": DataConfig, "encoder": EncoderConfig, "augment": AugmentConfig}


def keys(kind: type[Section], prefix: str = "") -> str:
    lines = []
    for key, field in fields_of(kind, prefix, closed=() if prefix else tuple(SHARED.values())):
        shared = next(
            (name for name, section in SHARED.items() if section.__name__ in str(field.annotation)), None
        )
        if shared and not prefix:
            meaning = f"{field.description or ''} Takes [`{shared}` keys](#{shared}).".strip()
            lines.append(f"- `{key}`: {meaning}")
        else:
            unset = (
                key == "method.name" or field.default is None or field.default == () or field.default_factory
            )
            lines.append(f"- `{key}`{'' if unset else f' ({label(field.default)})'}: {field.description}")
    return "\n".join(lines)


def config_page() -> str:
    first, *others = (
        f"## Trainable `{name}`\n\n{keys(resolve(config))}\n" for name, (config, _) in TRAINABLES.items()
    )
    shared = [f"## `{name}`\n\n{keys(section, f'{name}.')}\n" for name, section in SHARED.items()]
    return "\n".join([CONFIG, f"## Sweep\n\n{keys(Layer)}\n", first, *shared, methods_section(), *others])


def methods_section() -> str:
    lines = ["## `method`\n", "`supervised` has no `head` keys.\n"]
    defaults: dict[tuple[str, str], dict[object, list[str]]] = {}
    for name, (_, arguments) in METHODS.items():
        for key, field in arguments.model_fields.items():
            defaults.setdefault((key, field.description), {}).setdefault(field.default, []).append(name)
    for (key, meaning), values in defaults.items():
        usual = max(values, key=lambda value: len(values[value])) if key.startswith("head_") else None
        own = [f"{value} for {', '.join(names)}" for value, names in values.items() if value != usual]
        listing = "; ".join(own if usual is None else [str(usual), *own])
        lines.append(f"- `method.{key}`{f' ({listing})' if listing else ''}: {meaning}")
    lines.append("\nEach method also sets these:\n")
    alike: dict[str, list[str]] = {}
    for name, (_, arguments) in METHODS.items():
        settings = ", ".join(f"`{key}={value}`" for key, value in flatten(arguments.defaults).items())
        alike.setdefault(settings.replace("'", ""), []).append(f"`{name}`")
    lines += [f"- {', '.join(names)}: {settings}" for settings, names in alike.items()]
    return "\n".join(lines) + "\n"


def measures_page() -> str:
    lines = [MEASURES_PAGE]
    for name, each in (MEASURES | OF_TRAINING).items():
        labels = " or ".join(LABELS[kind] for kind in each.label_kinds)
        needs = {labels: each.needs_labels, "views": each.needs_views, "training": not each.function}
        columns = ", ".join(f"`{column}`" for column in each.columns)
        remarks = [each.unit] * (each.unit not in columns) + [f"version {each.version}"] * (each.version > 1)
        meanings = {columns + "".join(f" ({remark})" for remark in remarks): each.meaning} if columns else {}
        meanings |= {f"`{column}`": meaning for column, meaning in each.details.items()}
        described = "<br>".join(f"{column}: {meaning}." for column, meaning in meanings.items())
        facts = [each.direction, ", ".join(filter(needs.get, needs)), each.cost]
        lines.append("| " + " | ".join([f"`{name}`" * bool(each.function), described, *facts]) + " |")
    return "\n".join(lines) + "\n"


def packages() -> list:
    found = pkgutil.walk_packages(mi_ray.__path__, "mi_ray.")
    return [mi_ray, *(import_module(module.name) for module in found if module.ispkg)]


def public() -> dict[str, object]:
    """Each public function and class under its shortest name, with those of its methods that have arguments listed."""
    found = {}
    for package in packages():
        for name in package.__all__:
            if (thing := getattr(package, name)) not in found.values():
                found[f"{package.__name__}.{name}"] = thing
                methods = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
                own = [
                    (key, one)
                    for key, one in methods
                    if key in vars(thing) and "Args:" in (one.__doc__ or "")
                ]
                found |= {f"{package.__name__}.{name}.{key}": method for key, method in own}
    return found


def api_entry(name: str, thing: object) -> str:
    source = (ROOT / f"{thing.__module__.replace('.', '/')}.py").resolve().relative_to(ROOT)
    summary = (inspect.getdoc(thing) or "").splitlines()[0].partition(". ")[0].removesuffix(".")
    return f"- [`{name}`](../{source.as_posix()}): {summary}."


def pages() -> dict[str, str]:
    api = "\n".join([API, *(api_entry(name, thing) for name, thing in public().items()), ""])
    written = {"config.md": config_page(), "measures.md": measures_page(), "api.md": api}
    return {
        name: f"{text}\n`python docs/write_reference.py` writes this page.\n"
        for name, text in written.items()
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
