"""Typed, frozen settings. Imports no torch, so that a bad setting is refused at once."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, submod_attrs={"description": ["metric"]})
