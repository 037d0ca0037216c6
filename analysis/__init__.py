"""Across trials: statistics, findings, figures and reports. Imports no torch and no Ray."""

from lazy_loader import attach

__getattr__, __dir__, __all__ = attach(
    __name__,
    submod_attrs={
        "ablation.table": ["effects"],
        "stats.contrasts": ["effect"],
        "stats.ranking": ["rank_metrics"],
        "stats.summary": ["summarize"],
        "stats.variation": ["explained_variation"],
    },
)
