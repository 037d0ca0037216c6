"""The one learning-rate schedule."""

import math


def rate_share(
    step: int, steps: int, *, rise: float = 0, hold: float = 0, end: float = 1, cosine: bool = False
) -> float:
    """The share of the peak rate at `step`.

    It rises in a line over `rise` steps. From the share `hold` of the steps it falls, in a line or along a
    cosine, toward 0 at the share `end`.
    """
    left = min((end - step / steps) / (1 - hold), 1) if hold < 1 else 1
    return min((step + 1) / max(rise, 1), (1 + math.cos(math.pi * (1 - left))) / 2 if cosine else left)


def warm_cosine(step: int, steps: int, warmup: float) -> float:
    """`warmup` is a share of the steps."""
    rise = round(warmup * steps)
    return rate_share(step, steps, rise=rise, hold=rise / steps, cosine=True)
