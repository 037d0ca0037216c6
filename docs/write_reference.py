"""Writes config.md, measures.md and api.md from the code. A test checks that they are current."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import mi_ray
from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import Section
from mi_ray.config.data import DataConfig
from mi_ray.config.measures import MEASURES, OF_TRAINING
from mi_ray.config.resolve import fields_of, flatten, label
from mi_ray.methods.configs import METHODS
from mi_ray.planning.sweep_keys import Layer
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES

CONFIG = """# Config keys

Write keys nested or dotted, in a [sweep file](sweeps.md) or as `--set KEY=VALUE`. The defaults are those of a bare
trial; each built-in sweep changes some, and its result folder's `sweep.yaml` shows which. A list can be written
`a,b` in `--set`, and `a+b` as one value of `--grid`. `null` unsets a key.

"""
MEASURES_PAGE = """# Measures

`measure.only` takes the names in the first column; `probe` brings the probes for the other kinds of label along, and
`mi_class` brings `mi_label`, which brings `mi_label_linear`. [Methods](methods.md) defines each measure, and
[results](results.md) the columns that qualify them, such as intervals and ceilings. A `share` runs from 0 to 1.
The cost is `low` for one pass over the features, `medium` for a linear fit or a search, and `high` for a network.

| Name | Columns | Meaning | Unit | Better | Needs | Cost | Version |
| --- | --- | --- | --- | --- | --- | --- | --- |"""
API = """# Python API

What a package's `__all__` lists is public, and is on this page. The examples assume `import mi_ray, torch`, numpy as
`np`, pandas as `pd`, and class folders of images in `photos`.
"""
LABELS = {"class": "classes", "measurement": "a measurement", "multi": "yes/no labels"}
SHARED = {"data": DataConfig, "augment": AugmentConfig}


def table(kind: type[Section], prefix: str = "") -> str:
    lines = ["| Key | Default | Meaning |", "| --- | --- | --- |"]
    for key, field in fields_of(kind, prefix, closed=() if prefix else tuple(SHARED.values())):
        shared = next(
            (name for name, section in SHARED.items() if section.__name__ in str(field.annotation)), None
        )
        if shared and not prefix:
            meaning = f"{field.description or ''} Takes the [`{shared}` keys](#{shared}).".strip()
            lines.append(f"| `{key}` | | {meaning} |")
        else:
            unset = (
                key == "method.name" or field.default is None or field.default == () or field.default_factory
            )
            lines.append(f"| `{key}` | {'' if unset else label(field.default)} | {field.description} |")
    return "\n".join(lines)


def config_page() -> str:
    parts = [CONFIG, f"## Sweep\n\n{table(Layer)}\n"]
    parts += [
        f"## Trainable `{name}`\n\n{table(resolve(config))}\n" for name, (config, _) in TRAINABLES.items()
    ]
    parts += [f"## `{name}`\n\n{table(section, f'{name}.')}\n" for name, section in SHARED.items()]
    return "\n".join([*parts, methods_section()])


def methods_section() -> str:
    lines = ["## `method`\n", "| Key | Meaning | Defaults |", "| --- | --- | --- |"]
    defaults: dict[tuple[str, str], dict[object, list[str]]] = {}
    for name, (_, arguments) in METHODS.items():
        for key, field in arguments.model_fields.items():
            defaults.setdefault((key, field.description), {}).setdefault(field.default, []).append(name)
    for (key, meaning), values in defaults.items():
        listing = "; ".join(
            f"{value} for {', '.join(names)}" for value, names in values.items() if value is not None
        )
        lines.append(f"| `method.{key}` | {meaning} | {listing} |")
    lines += ["", "| Method | Also sets |", "| --- | --- |"]
    for name, (_, arguments) in METHODS.items():
        settings = ", ".join(f"`{key}: {value}`" for key, value in flatten(arguments.defaults).items())
        lines.append(f"| `{name}` | {settings.replace(chr(39), '')} |")
    return "\n".join(lines) + "\n"


def measures_page() -> str:
    lines = [MEASURES_PAGE]
    for name, each in (MEASURES | OF_TRAINING).items():
        labels = " or ".join(LABELS[kind] for kind in each.label_kinds)
        needs = {labels: each.needs_labels, "views": each.needs_views, "training": not each.function}
        facts = [each.unit, each.direction, ", ".join(filter(needs.get, needs)), each.cost, each.version]
        rows = [[", ".join(f"`{column}`" for column in each.columns), each.meaning]] * bool(each.columns)
        first, *others = rows + [[f"`{column}`", meaning] for column, meaning in each.details.items()]
        rows = [[f"`{name}`" * bool(each.function), *first, *facts], *(["", *row] for row in others)]
        lines += ["| " + " | ".join(map(str, row)) + " |" for row in rows]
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
    summary, *blocks = re.split(r"\n\n(Args|Returns|Example):\n", inspect.getdoc(thing) or "")
    parts = [f"## `{name}`", summary]
    for heading, block in zip(blocks[::2], blocks[1::2], strict=True):
        text = inspect.cleandoc("\n" + block)
        if heading == "Args":
            parts.append(re.sub(r"^(\w+):", r"- `\1`:", text, flags=re.MULTILINE))
        else:
            parts.append(f"**Returns.** {text}" if heading == "Returns" else f"```pycon\n{text}\n```")
    return "\n\n".join(parts) + "\n"


def pages() -> dict[str, str]:
    api = "\n".join([API, *(api_entry(name, thing) for name, thing in public().items())])
    written = {"config.md": config_page(), "measures.md": measures_page(), "api.md": api}
    return {
        name: f"{text}\n`python docs/write_reference.py` writes this page.\n"
        for name, text in written.items()
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")
