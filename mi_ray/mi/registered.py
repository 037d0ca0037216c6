"""From an estimator's line in `ESTIMATORS` to its functions."""

from collections.abc import Callable
from functools import cache
from typing import Any

from mi_ray.config.estimator_names import ESTIMATORS
from mi_ray.plugins import resolve


@cache
def function(name: str) -> Callable[..., Any]:
    """Imported at its first call, so that a new estimator's module may itself import the others."""
    return lambda *arguments, **options: resolve(f"mi_ray.mi.{name}")(*arguments, **options)


def ceiling_bits(estimator: str, rows: int) -> float | None:
    name = ESTIMATORS[estimator].ceiling
    return function(name)(rows) if name else None
