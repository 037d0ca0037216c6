"""One method's reading of the MI, before the readings compete."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    name: str
    nats: float
    error: float  # the standard error
    ceiling: float = math.inf
    details: dict[str, object] = field(default_factory=dict)


def leading(figures: Iterable[Figure | None]) -> Figure | None:
    """Steadiest first. The largest of noisy readings errs upwards, so each must gain its own error to lead."""
    best = None
    for figure in filter(None, figures):
        if best is None or figure.nats > best.nats + figure.error:
            best = figure
    return best
