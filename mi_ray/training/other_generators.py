"""A user's code may draw from NumPy or `random`, as mixup usually does. These seed them as torch is seeded."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mi_ray.runtime import seeded


def reseed_others(*key: object) -> None:
    random.seed(repr(key))
    np.random.seed(zlib.crc32(repr(key).encode()))


@contextmanager
def seeded_with_others(device: torch.device, *key: object) -> Iterator[None]:
    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with seeded(device, *key):
            reseed_others(*key)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
