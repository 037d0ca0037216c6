"""What did this contrastive encoder learn, in bits, and which setting caused it?"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `import mi_ray` loads neither torch nor Ray.
_EXPORTS = {
    "InputError": "mi_ray.errors",
    "MIEstimate": "mi_ray.mi.result",
    "Sweep": "mi_ray.sweep",
    "class_mi": "mi_ray.mi.same_class",
    "compare": "mi_ray.comparison",
    "entropy_profile": "mi_ray.bits.masking",
    "estimate_mi": "mi_ray.mi.estimate",
    "evaluate": "mi_ray.evaluation",
    "load_encoder": "mi_ray.models.export",
    "report_results": "mi_ray.foreign_results",
    "mask_bits": "mi_ray.bits.masking",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'mi_ray' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
