"""CIFAR-10 and CIFAR-100 in the files that torchvision downloads.

torchvision unpickles them freely, and is safe only because it refuses any file but the original.
Here a pickle may build arrays and nothing else, so subsets are read too, and torch is not loaded.
"""

import codecs
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mi_ray.errors import InputError


@dataclass(frozen=True)
class Cifar:
    title: str
    folder: str
    batches: tuple[str, ...]  # the last is the test set
    meta: str
    label_key: str
    n_classes: int

    @property
    def how_to_get(self) -> str:
        name = self.title.replace("-", "")
        return f"python -c \"import torchvision; torchvision.datasets.{name}('DIR', download=True)\""

    def find(self, root: Path) -> list[Path] | None:
        """The batches, then the class names; None if any is missing."""
        for folder in (root / self.folder, root):
            files = [folder / name for name in (*self.batches, self.meta)]
            if all(file.is_file() for file in files):
                return files
        return None

    def read(self, files: list[Path]) -> tuple[list[tuple[np.ndarray, np.ndarray]], list[Any]]:
        """(uint8 images (N, 32, 32, 3), labels) of each batch, and the class names."""
        batches, file = [], files[0]
        try:
            for file in files[:-1]:
                batch = _unpickle(file)
                labels = np.array(batch[f"{self.label_key}s"], np.int64)
                images = np.asarray(batch["data"], np.uint8).reshape(len(labels), 3, 32, 32)
                batches.append((images.transpose(0, 2, 3, 1), labels))
            file = files[-1]
            return batches, list(_unpickle(file)[f"{self.label_key}_names"])
        except Exception as error:  # a damaged pickle can raise almost anything
            raise InputError(
                f"{file} is not a {self.title} file ({error!r}). Download it again: {self.how_to_get}"
            ) from None


_TEN_BATCHES = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
CIFAR10 = Cifar("CIFAR-10", "cifar-10-batches-py", _TEN_BATCHES, "batches.meta", "label", 10)
CIFAR100 = Cifar("CIFAR-100", "cifar-100-python", ("train", "test"), "meta", "fine_label", 100)

# What NumPy's pickles name, in any version and protocol. `ndarray` is only ever passed to `_reconstruct`.
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): None,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "_reconstruct"): lambda *_: np.empty(0, np.uint8),
    ("numpy", "_frombuffer"): lambda data, dtype, shape, order, *_: np.frombuffer(data, dtype).reshape(
        shape, order=order
    ),
    ("numpy", "scalar"): lambda dtype, data: np.frombuffer(data, dtype)[0],
    ("_codecs", "encode"): lambda text, _: codecs.encode(text, "latin1"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.partition(".")[0], name)
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return _ALLOWED[key]


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = _ArrayUnpickler(file, encoding="latin1").load()  # the originals come from Python 2
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}
