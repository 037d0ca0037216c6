"""Random numbers that depend on a key alone."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from mi_ray.runtime.switches import true_float32


def reseed(device: torch.device, *key: object) -> None:
    """Makes the random numbers that follow a function of `key` alone, such as (seed, "step", 17)."""
    seed = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def random_state_kept(device: torch.device) -> AbstractContextManager[None]:
    if device.type in ("cuda", "mps"):
        return torch.random.fork_rng(devices=[device], device_type=device.type)
    return torch.random.fork_rng(devices=[])


@contextmanager
def seeded(device: torch.device, *key: object) -> Iterator[None]:
    """Like `reseed`, and gives the caller's random state back afterwards."""
    with random_state_kept(device):
        reseed(device, *key)
        yield


@contextmanager
def own_torch_state(seed: int) -> Iterator[None]:
    """The same numbers under any caller's seed, `inference_mode`, autocast, default type or matmul precision."""
    with (
        true_float32(),
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
    ):
        torch.set_default_dtype(torch.float32)
        torch.default_generator.manual_seed(seed)
        yield
