"""A run of a sweep, from its plan to its report."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(__name__, submod_attrs={"foreign_results": ["report_results"]})
