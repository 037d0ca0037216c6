"""Where a trial computes, in what precision, and from which random numbers."""

from typing import TYPE_CHECKING

from lazy_loader import attach

if TYPE_CHECKING:
    from mi_ray.runtime.device import CUDA_CONTEXT_BYTES, Runtime, runtime_for  # noqa: F401
    from mi_ray.runtime.memory import out_of_memory  # noqa: F401
    from mi_ray.runtime.seeding import own_torch_state, reseed, seeded  # noqa: F401
    from mi_ray.runtime.switches import without_denormals  # noqa: F401

# Loaded on first use, so that a driver can look for NVIDIA's cards without importing torch.
__getattr__, __dir__, _ = attach(
    __name__,
    submod_attrs={
        "device": ["CUDA_CONTEXT_BYTES", "Runtime", "runtime_for"],
        "memory": ["out_of_memory"],
        "seeding": ["own_torch_state", "reseed", "seeded"],
        "switches": ["without_denormals"],
    },
)
__all__: list[str] = []
