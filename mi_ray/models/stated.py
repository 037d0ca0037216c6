"""What a checkpoint's saved settings, and the config file beside it, say about its network. No torch."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

_BESIDE = ("args.json", "args.yaml", "hparams.yaml", "config.yaml", "config.json")
_MAX_BYTES, _MAX_DEPTH = 2**20, 12
_UNSPOKEN = ("_content", "_val", "_modules", "__dict__")  # how OmegaConf and torch nest their values
_NOT_THE_BACKBONE = re.compile(r"decoder|predictor|pred_|project|text|_parent|_metadata")
_CIFAR10_MEAN = (0.4914, 0.4822, 0.4465)
# (trainer, data set) -> mean and deviation. These trainers save only the set's name.
_NORMALISATIONS = {
    ("solo-learn", "cifar10"): (_CIFAR10_MEAN, (0.2470, 0.2435, 0.2616)),
    ("solo-learn", "cifar100"): ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
    ("solo-learn", "stl10"): ((0.4914, 0.4823, 0.4466), (0.247, 0.243, 0.261)),
    ("SupContrast", "cifar10"): (_CIFAR10_MEAN, (0.2023, 0.1994, 0.2010)),
    ("SupContrast", "cifar100"): ((0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)),
    ("MoCo's demo", "cifar10"): (_CIFAR10_MEAN, (0.2023, 0.1994, 0.2010)),
    ("bolts", "cifar10"): ((0.49137, 0.48235, 0.44667), (0.24706, 0.24353, 0.26157)),
    ("bolts", "stl10"): ((0.43, 0.42, 0.39), (0.27, 0.26, 0.27)),
}

Channels = tuple[float, ...]


@dataclass(frozen=True)
class Stated:
    """None wherever nothing is stated, or two settings disagree."""

    trainer: str | None = None
    method: str | None = None
    max_pool: bool | None = None
    padding: int | None = None  # of a ResNet's first convolution
    heads: int | None = None
    normalisation: tuple[Channels, Channels] | None = None
    origin: str = ""  # in words, for notes

    @property
    def facts(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "origin"}
        return {name: value for name, value in values.items() if value is not None}

    def over(self, other: "Stated") -> "Stated":
        adds = other.facts.keys() - self.facts.keys()
        origins = [self.origin] * bool(self.facts) + [other.origin] * bool(adds)
        return replace(other, **self.facts, origin=" and ".join(origins))


def _leaves(value: Any, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str | int | float):
        yield ".".join(path), value
    elif (
        isinstance(value, list | tuple) and 0 < len(value) < 4 and all(type(v) in (int, float) for v in value)
    ):
        yield ".".join(path), tuple(value)
    elif isinstance(value, Mapping | list | tuple) and id(value) not in seen and len(path) < _MAX_DEPTH:
        seen.add(id(value))
        items = value.items() if isinstance(value, Mapping) else enumerate(value[:8])
        for key, item in items:
            if not _NOT_THE_BACKBONE.search(str(key)):
                yield from _leaves(item, path if key in _UNSPOKEN else (*path, str(key).lower()), seen)


def stated_in(content: Any, origin: str) -> Stated:
    """Reads nested settings under whichever names the usual trainers give them."""
    settings = dict(_leaves(content, (), set()))

    def values(pattern: str) -> set[Any]:
        return {value for key, value in settings.items() if re.fullmatch(rf"(.*\.)?({pattern})", key)}

    def one(pattern: str, kind: type) -> Any:
        found = {value for value in values(pattern) if type(value) is kind}
        return found.pop() if len(found) == 1 else None

    def channels(name: str) -> Channels | None:
        spread = [tuple(settings[f"{key[:-1]}{n}"] for n in range(3) if f"{key[:-1]}{n}" in settings)
                  for key in settings if key.endswith(f".{name}.0")]  # fmt: skip
        found = {_channels(value) for value in (*values(rf"(\w+_)?{name}"), *spread)} - {None}
        return found.pop() if len(found) == 1 else None

    trainer, dataset = None, one("dataset|dataset_name", str)
    if values("maxpool1") and values("first_conv"):
        trainer = "bolts"
    elif "method" in settings and values(r"backbone(\.name)?|encoder") and not values("opt.method"):
        trainer = "solo-learn"
    elif "opt.dataset" in settings and "opt.model" in settings:
        trainer = "SupContrast"
    elif "bn_splits" in settings and "moco_k" in settings:
        trainer, dataset = "MoCo's demo", "cifar10"

    max_pool = one("maxpool1?|max_pool|use_max_?pool", bool)
    if (dropped := one("(drop|no|remove)_max_?pool", bool)) is not None:
        max_pool = not dropped
    # A network that was pickled whole keeps its layers' arguments.
    stems = {settings.get(f"{key.removesuffix('layer1.training')}conv1.padding") for key in settings
             if key.endswith("layer1.training")}  # fmt: skip
    paddings = [stem[0] for stem in stems if isinstance(stem, tuple)]
    if len(paddings) == 1 and values("maxpool.training"):
        max_pool = bool(values("maxpool.kernel_size") - {1})

    mean, std = channels("mean"), channels("std")
    own = (mean, std) if mean and std and min(std) > 0 else None
    if own and max(own[0] + own[1]) > 2:  # for bytes
        own = (tuple(value / 255 for value in own[0]), tuple(value / 255 for value in own[1]))
    known = _NORMALISATIONS.get((str(trainer), re.sub(r"[-_]", "", str(dataset).lower())))
    return Stated(
        trainer,
        str(settings["method"]).lower() if trainer == "solo-learn" else None,
        max_pool,
        paddings[0] if len(paddings) == 1 else None,
        one("(num|n)_(attention_)?heads|heads", int),
        known or own,
        origin,
    )


def _channels(value: Any) -> Channels | None:
    if isinstance(value, str):  # "(0.5, 0.5, 0.5)", from a command line
        value = tuple(re.findall(r"\d*\.?\d+", value))
    return tuple(map(float, value)) if isinstance(value, tuple) and len(value) == 3 else None


class _PlainLoader(yaml.SafeLoader):
    """Reads tagged values, such as Lightning's `!!python/tuple`, as plain data."""


def _untagged(loader: Any, _tag: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node)
    return loader.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


_PlainLoader.add_multi_constructor("", _untagged)


def config_beside(checkpoint: Path) -> tuple[Path | None, Stated]:
    """The config with the checkpoint's own name, or a trainer's usual one in its folder; and what it states."""
    own = [checkpoint.with_suffix(suffix) for suffix in (".json", ".yaml")]
    for file in (*own, *map(checkpoint.with_name, _BESIDE)):
        # Another tool's file of the same name is no reason to refuse the checkpoint.
        with suppress(OSError, ValueError, RecursionError, yaml.YAMLError):
            if file.stat().st_size <= _MAX_BYTES:
                raw = file.read_bytes()
                content = json.loads(raw) if file.suffix == ".json" else yaml.load(raw, _PlainLoader)
                if (stated := stated_in(content, file.name)).facts:
                    return file, stated
    return None, Stated()
