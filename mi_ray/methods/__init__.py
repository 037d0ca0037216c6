"""Training methods, one a file, and the parts that they share. A user's own is written in the same way."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__, submod_attrs={"heads": ["mlp"], "method": ["Method", "each_view"], "teacher": ["Teacher"]}
)
