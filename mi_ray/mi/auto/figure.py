"""One method's reading of the MI, before the readings compete."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

# A reading's own noise, as shares of its error and its doubt. The rest of the error is common to all methods.
_OF_ERROR, _OF_DOUBT = 0.6, 1 / 3
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Figure:
    name: str
    nats: float
    error: float  # the standard error
    rows: int  # that it rests on
    ceiling: float = math.inf
    doubt: float = 0.0  # nats that were added for what so few rows hide. As many again may be missing
    details: dict[str, object] = field(default_factory=dict)


def leading(figures: Iterable[Figure | None]) -> Figure | None:
    """Steadiest first. The largest of noisy readings errs upwards, so a gain within its error is shrunk."""
    found = filter(None, figures)
    if (best := next(found, None)) is None:
        return None
    for figure in found:
        gain = max(figure.nats - best.nats, 0)
        noise = math.hypot(_OF_ERROR * figure.error, _OF_DOUBT * figure.doubt, 1e-12)
        if (share := -math.expm1(-((gain / noise) ** 2))) > _LEAST_SHARE:
            best = replace(
                figure if share > 1 / 2 else best,
                nats=best.nats + share * gain,
                error=max(best.error, figure.error),
                doubt=max(best.doubt, figure.doubt),
            )
    return best
