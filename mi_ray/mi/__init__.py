"""Mutual information: bounds, critics and estimation."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__, submod_attrs={"estimate": ["estimate_mi"], "result": ["MIEstimate"]}
)
