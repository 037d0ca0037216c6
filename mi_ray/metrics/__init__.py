"""Measures of frozen features."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__, submod_attrs={"embeddings": ["measure"], "same_class": ["class_mi"]}
)
