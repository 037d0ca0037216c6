"""Keeps a custom metric's column apart from those that mi-ray writes itself."""

from collections.abc import Collection, Iterable
from functools import cache

from mi_ray.config.description import Measure
from mi_ray.config.measures import MEASURES, OF_TRAINING

COUNTS = ("n_train", "n_val", "n_test", "n_classes", "n_images")
# What a trial, `evaluate`, `compare` or a `Monitor` puts beside the measures.
_BESIDE = {
    *COUNTS,
    *("task", "tasks", "seed", "status", "setting", "epoch", "step"),
    *("data", "encoder", "encoder_info", "warnings"),
    *("device", "threads", "network", "layer", "depth", "best_layer", "rank", "ranked_by", "verdict"),
    *("difference", "difference_low", "difference_high"),
}
_PARTS = ("low", "high", "ceiling", "saturated", "kind", "critic", "critic_train", "version")


def _columns_of(measures: Iterable[Measure]) -> set[str]:
    return {column for measure in measures for column in (*measure.columns, *measure.details)}


def taken_names(chosen: Iterable[Measure]) -> set[str]:
    """The names that a result with these measures has, or gets after measuring."""
    return _BESIDE | _columns_of([*chosen, *OF_TRAINING.values()])


@cache
def is_built_in(column: str) -> bool:
    """Also true of a built-in measure's interval, ceiling and the like."""
    stems = {name.removesuffix("_bits") for name in (*taken_names(MEASURES.values()), *MEASURES)}
    stem = column.removesuffix("_bits")
    return stem in stems or any(stem.removesuffix(f"_{part}") in stems for part in _PARTS)


def free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"custom_{name}"
    return name
