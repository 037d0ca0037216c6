"""What did this contrastive encoder learn, in bits, and which setting caused it?"""

import sys

from lazy_loader import attach

from mi_ray.forwarding import Forwarder

__version__ = "0.1.0"
sys.meta_path.insert(0, Forwarder())

# Loaded on first use, so that `import mi_ray` loads neither torch nor Ray.
__getattr__, __dir__, __all__ = attach(
    __name__,
    submod_attrs={
        "analysis": ["effects"],
        "bits": ["entropy_profile", "mask_bits"],
        "config": ["metric"],
        "errors": ["InputError"],
        "evaluation": ["Monitor", "compare", "evaluate", "load_encoder"],
        "methods": ["Method"],
        "metrics": ["class_mi", "measure"],
        "mi": ["MIEstimate", "estimate_mi"],
        "running": ["report_results"],
        "sweep": ["Sweep"],
    },
)
