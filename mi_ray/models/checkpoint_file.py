"""Reads the tensors of a checkpoint without running any code that it names."""

import pickle
import tarfile
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from mi_ray.errors import InputError
from mi_ray.models.recipe import is_safetensors
from mi_ray.models.stated import Stated, config_beside, stated_in
from mi_ray.store.checksums import check_file

_MAX_DEPTH = 64
_MODULE_FIELDS = ("_modules", "_parameters", "_buffers")  # of a network that was pickled whole


class _Inert(dict):
    """Stands in for every class and function that a pickle names. It keeps data and does nothing."""

    dump_patches = False  # torch reads this from networks in its old format

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            self.update(state)

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __call__(self, *_args: Any, **_kwargs: Any) -> "_Inert":
        return _Inert()

    append = extend = add = __call__


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # New objects each time, so that a pickle cannot alter one that others use.
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *layout: torch._utils._rebuild_tensor(*layout[:4])
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if (module, name) == ("torch._tensor", "_rebuild_from_type_v2"):
            return lambda rebuild, _type, arguments, _state: rebuild(*arguments)
        return type("Inert", (_Inert,), {})


def _load_inert(file: IO[bytes], **options: Any) -> Any:
    return _Unpickler(file, **options).load()


_INERT_PICKLE = SimpleNamespace(__name__="inert", Unpickler=_Unpickler, load=_load_inert)


def _unpickle(path: Path) -> Any:
    # torch hands these two formats to loaders that no unpickler controls.
    with path.open("rb") as file:
        is_zip = file.read(4) == b"PK\x03\x04"
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                raise ValueError("it is a TorchScript program, and programs are never run")
    elif tarfile.is_tarfile(path):
        raise ValueError("it is a tar archive; unpack it")
    with warnings.catch_warnings(action="ignore"):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            # Training code saves its settings as objects. `_Unpickler` imports and calls none of them.
            return torch.load(path, map_location="cpu", weights_only=False, pickle_module=_INERT_PICKLE)


def _flatten(value: Any, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield ".".join(path), value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen and len(path) < _MAX_DEPTH:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(item, path if key in _MODULE_FIELDS else (*path, str(key)), seen)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Every tensor in the file, named by the dotted path that leads to it."""
    return read_checkpoint(path)[0]


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], Stated]:
    """Its tensors, and what the settings saved in it or beside it say."""
    try:
        content = load_file(path) if is_safetensors(path) else _unpickle(path)
        tensors = dict(_flatten(content, (), set()))
    except Exception as error:
        cause = str(error).strip().split("\n")[0][:160] or type(error).__name__
        raise InputError(
            f"{path} is not a readable checkpoint ({cause}). If it was cut short or is a Git LFS pointer, "
            "fetch it again; otherwise save it with torch.save(model.state_dict(), FILE)."
        ) from None
    if is_safetensors(path):
        check_file(path)
    if not tensors:
        raise InputError(f"{path} holds no tensors. Save it with torch.save(model.state_dict(), FILE).")
    return tensors, stated_in(content, "the file").over(config_beside(path)[1])
