"""Writes config.md from the config classes. Run it after changing a key; a test checks that it is current."""

from pathlib import Path

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import Section
from mi_ray.config.data import DataConfig
from mi_ray.config.resolve import fields_of, label
from mi_ray.planning.space import Layer
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES

INTRODUCTION = """# Config keys

Write keys nested or dotted, in a [sweep file](sweeps.md) or as `--set KEY=VALUE`. The defaults are those of a bare
trial; each built-in sweep changes some, and its result folder's `sweep.yaml` shows which. A list can be written
`a,b` in `--set`, and `a+b` as one value of `--grid`. `null` unsets a key.

This page is written by `python docs/write_config_page.py`.
"""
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
            unset = field.default is None or field.default == () or field.default_factory
            lines.append(f"| `{key}` | {'' if unset else label(field.default)} | {field.description} |")
    return "\n".join(lines)


def page() -> str:
    parts = [INTRODUCTION, f"## Sweep\n\n{table(Layer)}\n"]
    parts += [
        f"## Trainable `{name}`\n\n{table(resolve(config))}\n" for name, (config, _) in TRAINABLES.items()
    ]
    parts += [f"## `{name}`\n\n{table(section, f'{name}.')}\n" for name, section in SHARED.items()]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page(), "utf-8")
