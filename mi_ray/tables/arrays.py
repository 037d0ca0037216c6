"""Reads an array from .npy, .npz, .pt or .safetensors, or from any table. Pickles are never run."""

import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.errors import InputError, unknown
from mi_ray.tables.table import WORKBOOKS, find_column, load_table, split_spec


def read_array(spec: str | Path) -> pd.DataFrame | np.ndarray:
    """The array in `FILE` or `FILE:KEY`, in its stored shape and type (bfloat16 becomes float32).

    A table, with or without a header, gives a DataFrame whose text columns stay text. Its KEY is a
    column, or a sheet for a workbook.
    """
    path, key = split_spec(spec)
    suffix = path.suffix.lower()
    if suffix in _READERS:
        array = _READERS[suffix](path, key)
        if array.dtype.names:
            return pd.DataFrame(array.ravel().tolist(), columns=array.dtype.names)
        if array.ndim == 0 or array.size == 0 or array.dtype.kind not in "biufUS":
            raise InputError(
                f"{spec} holds {array.dtype} values of shape {array.shape}. "
                "It must hold real numbers or text, one row an item."
            )
        return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    sheet, column = (key, None) if suffix in WORKBOOKS else (None, key)
    frame = load_table(path, sheet, as_text=False, expect_header=False)
    if frame.empty:
        raise InputError(f"{path} has no rows of data. It needs one line an item.")
    return _with_vectors_spread(frame[[find_column(frame, column)]] if column else frame, path)


def _holds_vectors(column: pd.Series) -> bool:
    """Lists of tags, or of the class numbers that apply, are none."""
    if not isinstance(first := column.iloc[0], np.ndarray):
        return False
    is_numbers = first.dtype.kind in "biu" and len(set(map(np.shape, column))) == 1
    return is_numbers or first.dtype.kind == "f" or any(np.ndim(item) for item in first)


def _with_vectors_spread(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Parquet files often keep a whole embedding in each cell of one column."""
    parts = []
    for name in frame.columns:
        if _holds_vectors(frame[name]):
            try:
                parts.append(pd.DataFrame(np.stack(list(frame[name]))).add_prefix(f"{name}_"))
            except ValueError:
                raise InputError(f"{path}: the lists in {name!r} must be flat and of one length.") from None
        else:
            parts.append(frame[[name]])
    return pd.concat(parts, axis=1) if sum(part.shape[1] for part in parts) > frame.shape[1] else frame


def _choose(path: Path, key: str | None, keys: Iterable[str]) -> str:
    names = list(keys)
    if not names:
        raise InputError(f"{path} holds no array. Save a tensor, or a dict of tensors.")
    if key is None and len(names) > 1:
        raise InputError(
            f"{path} holds {len(names)} arrays ({', '.join(names[:12])}). "
            f"Choose one, as in {path}:{names[0]}."
        )
    if key is not None and key not in names:
        raise unknown(f"array in {path}", key, names)
    return key or names[0]


def _read_numpy(path: Path, key: str | None) -> np.ndarray:
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            if not isinstance(stored, np.ndarray):
                return np.asarray(stored[_choose(path, key, stored.files)])
    except InputError:
        raise
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path} holds pickled Python objects, which are never run, or is no NumPy file. "
                "Save plain values: numpy.save(path, array.astype(float)), or astype(str) for labels."
            ) from None
        raise InputError(f"{path} is not a readable NumPy file ({error}). Save it again.") from None
    if key:
        raise InputError(f"{path} holds one array, with no name. Leave out ':{key}'.")
    return stored


def _read_safetensors(path: Path, key: str | None) -> np.ndarray:
    import safetensors

    try:
        with safetensors.safe_open(str(path), framework="numpy") as stored:
            name = _choose(path, key, stored.keys())
            if stored.get_slice(name).get_dtype() != "BF16":
                return stored.get_tensor(name)
        raw = dict(safetensors.deserialize(path.read_bytes()))[name]
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a readable safetensors file ({error}). Save it again.") from None
    # NumPy has no bfloat16, which is the upper half of a float32.
    upper_halves = np.frombuffer(raw["data"], dtype="<u2").astype(np.uint32)
    return (upper_halves << 16).view(np.float32).reshape(raw["shape"])


def _read_torch(path: Path, key: str | None) -> np.ndarray:
    import torch

    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch's own message advises running the pickle
        raise InputError(
            f"{path} is damaged, or holds Python objects other than tensors, which are never run. "
            "Save a tensor or a dict of tensors with torch.save."
        ) from None

    def leaves(value: Any, name: str) -> dict[str, Any]:
        is_list = isinstance(value, list | tuple) and len(value) > 0
        if isinstance(value, torch.Tensor) or (
            is_list and all(isinstance(v, str | int | float) for v in value)
        ):
            return {name: value}
        items = value.items() if isinstance(value, Mapping) else enumerate(value if is_list else ())
        found = (leaves(item, f"{name}.{part}" if name else str(part)) for part, item in items)
        return {inner: leaf for group in found for inner, leaf in group.items()}

    found = leaves(stored, "")
    array = found[_choose(path, key, found)]
    if not isinstance(array, torch.Tensor):
        return np.asarray(array)
    array = array.detach().to_dense()
    numpy_lacks_type = array.is_floating_point() and array.dtype not in (torch.half, torch.double)
    return (
        array.dequantize() if array.is_quantized else array.float() if numpy_lacks_type else array
    ).numpy()


_READERS = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".safetensors": _read_safetensors,
}
ARRAY_SUFFIXES = tuple(_READERS)
