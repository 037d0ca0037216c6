"""The bit-channel game of Schoots & Cope (2023)."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__, submod_attrs={"masking": ["entropy_profile", "mask_bits"], "theory": ["win_probability"]}
)
