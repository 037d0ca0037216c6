"""Frozen encoders that a user names: evaluating, comparing and loading them."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__,
    submod_attrs={
        "comparison": ["compare"],
        "loading": ["load_encoder"],
        "monitor": ["Monitor"],
        "one_encoder": ["evaluate"],
    },
)
