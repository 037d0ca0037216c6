"""Finds a backbone's tensors among a checkpoint's, whatever the training code called them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from mi_ray.errors import InputError
from mi_ray.models.checkpoint_file import read_checkpoint
from mi_ray.models.stated import Stated

_WRAPPERS = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_RESNET_PARTS = ("conv1", "bn1", "layer1", "layer2", "layer3", "layer4")
_NUMBERED_STAGE = re.compile(r"(|.*\.)\d+\.0\.conv1\.weight")
_CLASSIFIER = re.compile(r"(head|heads|head_dist|fc|classifier|last_linear|pooler)\.")
_EXPORTED = "lightly_train.models.model."  # of the copies in its checkpoints, the one that it exports
_EXTRA_TOKEN = re.compile(r"(?!mask)\w+_tokens?")


def _plain(key: str) -> str:
    """Drops what DataParallel and torch.compile add. CIFAR ResNets say `shortcut` for `downsample`."""
    parts = (part for part in key.split(".") if part not in _WRAPPERS)
    return ".".join("downsample" if part == "shortcut" else part for part in parts)


def _numbered_resnets(keys: Collection[str]) -> dict[str, list[int]]:
    """ResNets saved as nn.Sequential(*children): prefix -> the numbers of their six parts."""
    found = {}
    for prefix in {match[1] for key in keys if (match := _NUMBERED_STAGE.fullmatch(key))}:
        children = {key.removeprefix(prefix).split(".")[0] for key in keys if key.startswith(prefix)}
        numbers = sorted(int(child) for child in children if child.isdecimal())[:6]
        marks = ["weight", "running_mean", *["0.conv1.weight"] * 4]
        if len(numbers) == 6 and all(f"{prefix}{n}.{m}" in keys for n, m in zip(numbers, marks, strict=True)):
            found[prefix] = numbers
    return found


def usual_names(keys: Collection[str]) -> dict[str, str]:
    """Each key's name in timm's spelling."""
    names = {key: _plain(key) for key in keys}
    for prefix, numbers in _numbered_resnets(set(names.values())).items():
        for number, part in zip(numbers, _RESNET_PARTS, strict=True):
            old, new = f"{prefix}{number}.", f"{prefix}{part}."
            names |= {key: new + name[len(old) :] for key, name in names.items() if name.startswith(old)}
    # Two networks that differ only by such a spelling must stay two.
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else key for key, name in names.items()}


@dataclass(frozen=True)
class CheckpointTensors:
    path: Path
    tensors: dict[str, Tensor]  # by their usual names
    numbered: dict[str, list[int]]
    stated: Stated = field(default_factory=Stated)

    @classmethod
    def read(cls, path: Path) -> "CheckpointTensors":
        saved, stated = read_checkpoint(path)
        tensors = {name: saved[key] for key, name in usual_names(saved).items()}
        return cls(path, tensors, _numbered_resnets({_plain(key) for key in saved}), stated)

    def is_like_solo_learn(self, prefix: str) -> bool:
        """It trains a classifier beside every backbone."""
        return prefix.endswith("backbone.") and "state_dict.classifier.weight" in self.tensors

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {key[len(prefix) :]: value for key, value in self.tensors.items() if key.startswith(prefix)}

    def choose(self, prefixes: Collection[str], wanted: str | None) -> str:
        """The one backbone meant. `wanted` is a whole prefix, or any run of its parts."""
        matching = list(prefixes)
        if wanted is not None:
            part = _plain(wanted.strip("."))
            matching = [prefix for prefix in prefixes if prefix.rstrip(".") == part]
            matching = matching or [prefix for prefix in prefixes if f".{part}." in f".{prefix}"]
        elif _EXPORTED in matching:
            matching = [_EXPORTED]
        if len(matching) == 1:
            return matching[0]
        names = sorted(prefix.rstrip(".") or "." for prefix in matching or prefixes)
        problem = f"holds {len(names)} backbones" if matching else f"has no backbone under {wanted!r}"
        raise InputError(
            f"{self.path} {problem}. Say which to use: {', '.join(names[:8])}. "
            f"Give it as --prefix {names[-1]} (in a sweep: encoder.prefix), or as FILE:{names[-1]}."
        )


def _faults(backbone: nn.Module, needed: Mapping[str, Tensor], found: Mapping[str, Tensor]) -> list[str]:
    required = [key for key in needed if not key.endswith("num_batches_tracked")]
    missing = [key for key in required if key not in found]
    misshapen = [key for key in required if key in found and found[key].shape != needed[key].shape]
    # A ResNet-34 holds every tensor of a ResNet-18, so what is left inside the backbone counts too.
    parts, buffers = {key.split(".")[0] for key in needed}, dict(backbone.named_buffers())
    surplus = [
        key
        for key, tensor in found.items()
        if key not in needed and key not in buffers and tensor.is_floating_point()
        if (key.split(".")[0] in parts and not _CLASSIFIER.match(key)) or _EXTRA_TOKEN.fullmatch(key)
    ]
    faults = (
        [f"{len(missing)} of {len(required)} tensors are missing, such as {missing[0]}"] if missing else []
    )
    if misshapen:
        key = misshapen[0]
        shapes = f"{key} is {tuple(found[key].shape)}, not {tuple(needed[key].shape)}"
        faults.append(f"{len(misshapen)} have another shape: {shapes}")
    if surplus:
        faults.append(f"{len(surplus)} have no place in it, such as {surplus[0]}")
    return faults


def _likely_prefixes(checkpoint: CheckpointTensors, needed: Mapping[str, Tensor]) -> list[str]:
    """Those that hold over half of the backbone's tensors, the fullest first; else the fullest alone."""
    votes: Counter[str] = Counter()
    for key, tensor in checkpoint.tensors.items():
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", key))):
            if key[start:] in needed and needed[key[start:]].shape == tensor.shape:
                votes[key[:start]] += 1
    ranked = [prefix for prefix, _ in votes.most_common()] or [""]
    return [prefix for prefix in ranked if 2 * votes[prefix] > len(needed)] or ranked[:1]


def _without_splits(
    found: dict[str, Tensor], needed: Mapping[str, Tensor], assumed: list[str]
) -> dict[str, Tensor]:
    """SplitBatchNorm as it evaluates: timm's on its main statistics, lightly's on the mean of its sets."""
    plain = {key: tensor for key, tensor in found.items() if key in needed or ".aux_bn." not in key}
    if len(plain) < len(found):
        assumed.append("SplitBatchNorm's auxiliary layers are left out")
    statistics = [key for key in needed if key in plain and key.endswith(("running_mean", "running_var"))]
    split = [key for key in statistics if plain[key].numel() > len(needed[key])]
    # The scale beside them has one set, or the layer is just wider.
    split = [
        key
        for key in split
        if plain.get(f"{key.rpartition('.')[0]}.weight", needed[key]).shape == needed[key].shape
    ]
    for key in [key for key in split if plain[key].numel() % len(needed[key]) == 0]:
        plain[key] = plain[key].float().view(-1, len(needed[key])).mean(0)
    if split:
        assumed.append("SplitBatchNorm's sets of statistics are averaged")
    return plain


def load_backbone(
    backbone: nn.Module,
    name: str,
    checkpoint: CheckpointTensors,
    wanted: str | None,
    mend: str = "",
    assumed: list[str] | None = None,
) -> str:
    """Fills every tensor of the backbone, or none. Returns the prefix under which they were."""
    state = backbone.state_dict()
    names = usual_names(state)
    needed = {names[key]: tensor for key, tensor in state.items()}
    prefix = checkpoint.choose(_likely_prefixes(checkpoint, needed), wanted)
    found = _without_splits(checkpoint.under(prefix), needed, [] if assumed is None else assumed)
    if faults := _faults(backbone, needed, found):
        mend = mend or "Name the architecture that it was trained with, or give it as a plug-in."
        raise InputError(f"{checkpoint.path} does not fit {name}: {'; '.join(faults)}. {mend}")
    loaded = {key: found.get(names[key], tensor) for key, tensor in state.items()}
    for key, tensor in loaded.items():
        if tensor.is_floating_point() and not torch.isfinite(tensor.float()).all():
            raise InputError(
                f"{checkpoint.path}: {key} holds NaN or infinity. Use a checkpoint from before that."
            )
    backbone.load_state_dict(loaded)
    return prefix
