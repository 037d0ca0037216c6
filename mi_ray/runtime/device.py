"""The device that a trial computes on, its precision, and the trial's share of its memory."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from mi_ray.errors import InputError
from mi_ray.runtime.nvidia import torch_has_gpu, unusable_gpu
from mi_ray.runtime.switches import must_repeat

CUDA_CONTEXT_BYTES = 2**29  # what a process takes on a GPU beyond its tensors


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    memory_share: float = 1.0  # of the GPU, when several trials share one

    @classmethod
    def detect(cls, device: str | torch.device | None = None) -> "Runtime":
        return cls(torch.device(device or ("cuda" if torch_has_gpu() else "cpu")))

    def precision(self, asked: str = "auto") -> str:
        """`auto` is bfloat16 only where the hardware has it: emulated, it is several times slower."""
        if asked != "auto":
            return asked
        if self.device.type == "cuda":
            native = bool(torch.version.hip) or torch.cuda.get_device_capability(self.device)[0] >= 8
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
    def measuring_device(self) -> torch.device:
        """Where features are kept and measured. The measures need float64, which Apple's GPUs lack."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    @property
    def gpu_bytes(self) -> float | None:
        """The trial's share of a CUDA card's memory."""
        if self.device.type != "cuda":
            return None
        return torch.cuda.get_device_properties(self.device).total_memory * self.memory_share

    @property
    def room_for_images(self) -> float:
        """Bytes of images to hold on the device. More than this is read from the memory map."""
        return 2**29 if self.gpu_bytes is None else self.gpu_bytes / 4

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
        } | ({"deterministic": must_repeat()} if on_gpu else {})


def runtime_for(device: str | torch.device | None) -> Runtime:
    """The device that a user names, tried out. By default a GPU; if one is there in vain, a warning says why."""
    runtime = None
    try:
        runtime = Runtime.detect(device)
        torch.zeros(1, device=runtime.device).add_(1)
    except (RuntimeError, AssertionError, ImportError) as error:
        named = runtime.device if runtime else device
        if runtime and runtime.device.type == "cuda" and (problem := unusable_gpu()):
            raise InputError(f"{problem} Or use the device cpu.") from None
        cause = str(error).split("\n")[0]
        raise InputError(f"The device {str(named)!r} cannot be used: {cause}. Try cpu.") from None
    if device is None and runtime.device.type == "cpu" and (problem := unusable_gpu()):
        logging.getLogger("mi_ray").warning(f"{problem} This runs on the CPU.")
    return runtime
