"""Where a trial computes, in what precision, and from which random numbers."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from mi_ray.errors import InputError

CUDA_CONTEXT_BYTES = 2**29  # what a process takes on a GPU beyond its tensors


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    memory_share: float = 1.0  # of the GPU, when several trials share one

    @classmethod
    def detect(cls, device: str | torch.device | None = None) -> "Runtime":
        return cls(torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu")))

    def precision(self, asked: str = "auto") -> str:
        """`auto` is bfloat16 only where the hardware has it: emulated, it is several times slower."""
        if asked != "auto":
            return asked
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return "bfloat16" if native else "float32"

    def autocast(self, asked: str = "auto") -> AbstractContextManager[Any]:
        if self.precision(asked) == "float32":
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16)

    @property
    def compile_mode(self) -> str | None:
        """For `torch.compile`. On a GPU it adds CUDA graphs: a small model's step is mostly launches."""
        return "reduce-overhead" if self.device.type == "cuda" else None

    @property
    def room_for_images(self) -> float:
        """Bytes of images to hold on the device. More than this is read from the memory map."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory * self.memory_share / 4
        return 2**29

    def cap_memory(self) -> None:
        """Ray only counts shares of a GPU; this makes a trial fail rather than take a neighbour's memory."""
        if self.device.type == "cuda":
            total = torch.cuda.get_device_properties(self.device).total_memory
            share = max(self.memory_share - CUDA_CONTEXT_BYTES / total, self.memory_share / 2)
            torch.cuda.set_per_process_memory_fraction(1.0 if self.memory_share >= 1 else share, self.device)

    def describe(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else self.device.type,
            "threads": torch.get_num_threads(),
        }


def runtime_for(device: str | torch.device | None) -> Runtime:
    try:
        runtime = Runtime.detect(device)
        torch.zeros(1, device=runtime.device)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).split("\n")[0]
        raise InputError(f"The device {str(device)!r} cannot be used: {cause}. Try cpu.") from None
    return runtime


@contextmanager
def without_denormals() -> Iterator[None]:
    """Reads numbers below 1e-38 as 0. An idle weight's momentum decays to them, and slows Adam eightfold."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def reseed(device: torch.device, *key: object) -> None:
    """Makes the random numbers that follow a function of `key` alone, such as (seed, "step", 17)."""
    seed = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextmanager
def seeded(device: torch.device, *key: object) -> Iterator[None]:
    """Like `reseed`, and gives the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        reseed(device, *key)
        yield


@contextmanager
def own_torch_state(seed: int) -> Iterator[None]:
    """The same numbers under any caller's seed, `inference_mode`, autocast or default type."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.autocast("cpu", enabled=False),
        ):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_default_dtype(dtype)
