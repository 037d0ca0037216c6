"""What a method remembers outside its `state_dict`: counters, lists, plain tensors, buffers that grow.

It is saved as data alone, because a result folder never chooses code to run. Objects that exist once the
method is built are numbered, and are filled in place when it is built again.
"""

import json
import random
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.methods.method import Method
from mi_ray.plugins.plugin import is_users_class

_ATOMS = (type(None), bool, int, float, str, bytes, torch.device, torch.dtype, torch.Size)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
_FACTORIES = {str(kind): kind for kind in (None, list, int, float, set, dict)}
_TORCH_S_OWN = {*vars(nn.Module()), "_compiled_call_impl"}
_REFILLED = (list, set, deque, *_MAPPINGS.values())


def _items(held: Any) -> tuple[Any, ...]:
    return tuple(held.items() if isinstance(held, dict) else held)


def _refill(held: Any, items: tuple[Any, ...]) -> None:
    """In place: a hook or another part may hold the same container."""
    held.clear()
    if isinstance(held, list | deque):
        held.extend(items)
    else:
        held.update(dict(items) if isinstance(held, dict) else items)


# Objects that hand over their state: (type, how to get it, how to put it back).
_STATEFUL: list[tuple[Any, Any, Any]] = [
    (nn.Parameter, lambda weight: weight.requires_grad, Tensor.requires_grad_),
    (Tensor, Tensor.detach, lambda leaf, value: leaf.detach().copy_(value)),
    (torch.Generator, torch.Generator.get_state, torch.Generator.set_state),
    (random.Random, random.Random.getstate, random.Random.setstate),
    (np.random.RandomState, np.random.RandomState.get_state, np.random.RandomState.set_state),
    (
        np.random.Generator,
        lambda rng: json.dumps(rng.bit_generator.state, default=np.ndarray.tolist),
        lambda rng, state: setattr(rng.bit_generator, "state", json.loads(state)),
    ),
    (
        torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler,
        lambda owner: owner.state_dict(),
        lambda owner, state: owner.load_state_dict(state),
    ),
]


class CannotBeSaved(TypeError):
    """The method holds an object that it made during training, of a kind that is not plain data."""


def _attributes(owner: Any) -> dict[str, Any]:
    is_open = isinstance(owner, Method | SimpleNamespace) or is_users_class(type(owner))
    if not isinstance(owner, nn.Module):
        return dict(getattr(owner, "__dict__", {})) if is_open else {}
    # A library's layers also hold configs, hooks and weak references, which training leaves alone.
    return {
        name: value
        for name, value in vars(owner).items()
        if name in ("training", "_buffers", "_modules")
        or (name not in _TORCH_S_OWN and (is_open or type(value) in (*_ATOMS, Tensor)))
    }


class LooseState:
    def __init__(self, method: nn.Module, device: torch.device) -> None:
        self._device, self._numbers = device, dict[int, int]()
        self._objects: list[Any] = []
        self._is_new = True
        self._pack((method, *method.parameters()))
        for owner in self._objects:  # the list grows meanwhile
            self._pack(_items(owner) if type(owner) in _REFILLED else _items(_attributes(owner)))
        self._is_new = False

    def saved(self) -> list[Any]:
        states = []
        for owner in self._objects:
            get = next((get for kind, get, _ in _STATEFUL if isinstance(owner, kind)), _attributes)
            states.append(self._pack(_items(owner) if type(owner) in _REFILLED else get(owner)))
        return states

    def restore(self, states: list[Any]) -> None:
        for owner, packed in zip(self._objects, states, strict=True):
            state = self._unpack(packed)
            if type(owner) in _REFILLED:
                _refill(owner, state)
            elif put := next((put for kind, _, put in _STATEFUL if isinstance(owner, kind)), None):
                put(owner, state)
            elif state:
                vars(owner).update(state)

    def _pack(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._numbers:
            return "object", self._numbers[id(value)]
        if kind in _ATOMS:
            return "atom", value
        if kind is Tensor and not (self._is_new and value.requires_grad and value.is_leaf):
            return "tensor", value.detach(), value.device.type == "cpu"
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return "array", torch.from_numpy(np.array(value)), isinstance(value, np.generic)
        if self._is_new and kind in _REFILLED:
            return self._numbered(value)
        if kind in _SEQUENCES.values():
            return kind.__name__, [self._pack(item) for item in value], getattr(value, "maxlen", None)
        if (
            kind in _MAPPINGS.values()
            and (factory := str(getattr(value, "default_factory", None))) in _FACTORIES
        ):
            return kind.__name__, [self._pack(pair) for pair in value.items()], factory
        if not self._is_new:
            raise CannotBeSaved(kind.__name__)
        return self._numbered(value)

    def _numbered(self, value: Any) -> Any:
        self._numbers[id(value)] = len(self._objects)
        self._objects.append(value)
        return self._pack(value)

    def _unpack(self, packed: Any) -> Any:
        kind, content, *detail = packed
        if kind in ("object", "atom"):
            return self._objects[content] if kind == "object" else content
        if kind == "tensor":
            return content if detail[0] else content.to(self._device)
        if kind == "array":
            return content.numpy()[()] if detail[0] else content.numpy()
        items = [self._unpack(item) for item in content]
        if kind in _SEQUENCES:
            return deque(items, detail[0]) if kind == "deque" else _SEQUENCES[kind](items)
        return (
            defaultdict(_FACTORIES[detail[0]], items)
            if kind == "defaultdict"
            else _MAPPINGS[kind](dict(items))
        )
