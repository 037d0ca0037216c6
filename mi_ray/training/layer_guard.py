"""Catches a mistyped `encoder.layer` in a user's own loop, whose network is unknown until it begins to train."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

from torch import nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from mi_ray.errors import InputError, unknown
from mi_ray.plugins import Plugin


def _layers_trained_by(optimizer: Optimizer) -> set[str]:
    """Their names within any network that holds one of its weights."""
    weights = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
    modules = [each for each in gc.get_objects() if issubclass(type(each), nn.Module)]
    return {
        name
        for module in modules
        if "_modules" in vars(module) and any(id(weight) in weights for weight in module.parameters())
        for name, _ in module.named_modules(remove_duplicate=False)
        if name
    }


def is_mistyped(layer: str, names: set[str], source: str) -> bool:
    """Only a near miss is: the loop may yet wrap its network, or add to it."""
    if layer in names or layer in source:
        return False
    parent, _, last = layer.rpartition(".")
    if last.isdigit() and f"{parent}.0" in names and not parent.replace(".", "").isdigit():
        return True  # past the end of a list
    parts, words = {part for name in names for part in name.split(".")}, set(re.findall(r"\w+", source))
    return any(
        not part.isdigit() and part not in parts | words and get_close_matches(part, parts, cutoff=0.75)
        for part in layer.split(".")
    )


@contextmanager
def refusing_a_mistyped_layer(layer: str | None, loop: Plugin) -> Iterator[None]:
    """Looks once, before the first step of any optimiser."""
    has_looked = False

    def look(optimizer: Optimizer, *_: Any) -> None:
        nonlocal has_looked
        if has_looked or layer is None:
            return
        has_looked, names = True, _layers_trained_by(optimizer)
        source = "".join(path.read_text(errors="replace") for path in loop.sources().values())
        if is_mistyped(layer, names, source):
            problem = unknown("encoder.layer", layer, sorted(names))
            raise InputError(f"{problem} If the loop adds that layer later, name it in a comment there.")

    if layer is None:
        yield
        return
    with register_optimizer_step_pre_hook(look):
        yield
