"""The one description of a measure, built in or a user's own. Checks, tables, reports and docs read it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, TypeVar, get_args

from mi_ray.errors import unknown
from mi_ray.plugins import Plugin

Direction = Literal["higher", "lower", "neither"]
Cost = Literal["low", "medium", "high"]  # one pass over the features; a linear fit or a search; a network
Function = TypeVar("Function", bound=Callable[..., Any])

SHARE = "share"  # the unit of an accuracy: from 0 to 1, shown in percent
_QUALIFIERS = ("_low", "_high", "_ceiling", "_limit", "_saturated", "_kind", "_critic_train", "_version")


@dataclass(frozen=True)
class Measure:
    """`function(features)`, or `function(features, task)` if it needs labels, returns named columns."""

    function: str
    columns: tuple[str, ...]  # the numbers that trials are ranked by; `details` are the others
    needs_labels: bool = False
    version: int = 1  # raise it with a correction: stored trials are then measured again
    _: KW_ONLY
    title: str = ""  # of its first column, in figures
    meaning: str = ""
    unit: str = ""
    direction: Direction | None = None  # which way is better; None if that is not known
    label_kinds: tuple[str, ...] = ("class",)  # that it can use, if it needs labels
    needs_views: bool = False
    brings: tuple[str, ...] = ()  # measures that `measure.only` takes along with it, as they share its work
    cost: Cost = "low"
    details: Mapping[str, str] = field(default_factory=dict, hash=False)  # column -> meaning

    @property
    def declared(self) -> dict[str, Any]:
        """What a trial's record keeps of a custom metric, so that a report never runs its code."""
        return {name: getattr(self, name) for name in ("title", "unit", "direction", "needs_labels")}

    @property
    def label(self) -> str:
        return self.title + (f" ({self.unit})" if self.unit not in ("", SHARE) else "")

    @property
    def sign(self) -> int | None:
        """+1 if higher is better, −1 if lower is."""
        return {"higher": 1, "lower": -1}.get(self.direction or "")


def qualifier(column: str, part: str) -> str:
    """The column that holds a part of another: the `low` of `mi_class_bits` is `mi_class_low_bits`."""
    stem = column.removesuffix("_bits")
    return f"{stem}_{part}" + column[len(stem) :] * (part in ("low", "high", "ceiling"))


def is_qualifier(column: str) -> bool:
    return column.removesuffix("_bits").endswith(_QUALIFIERS)


def metric(
    direction: Direction | None = None, *, unit: str = "", title: str = "", columns: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Describes a function for `measure.custom`, so that reports, rankings and searches read it rightly.

    Args:
        direction: Which way is better: `higher`, `lower` or `neither`.
        unit: Such as `bits`, or `share` for a number from 0 to 1 that is shown in percent.
        title: Its name in figures.
        columns: The keys, if it returns a dict. A single number is named after the function.

    Returns:
        A decorator, which leaves the function callable as it was.

    Example:
        >>> @mi_ray.metric("lower", unit="share", title="dead units")
        ... def dead(features):
        ...     return (features.std(0) == 0).float().mean()
    """
    if direction not in (None, *get_args(Direction)):
        raise unknown("direction", str(direction), get_args(Direction))

    def describe(function: Function) -> Function:
        vars(function)["measure"] = Measure("", tuple(columns), title=title, unit=unit, direction=direction)
        return function

    return describe


def custom_measure(plugin: Plugin) -> Measure:
    """Imports the plug-in. It needs labels if it takes a second argument."""
    function = plugin.load()
    second = list(inspect.signature(function).parameters.values())[1:2]
    needs_labels = any(wanted.name == "labels" or wanted.default is wanted.empty for wanted in second)
    declared = getattr(function, "measure", None)
    declared = declared if isinstance(declared, Measure) else Measure("", ())
    columns = declared.columns or (plugin.partition(":")[2],)
    return replace(declared, function=str(plugin), columns=columns, needs_labels=needs_labels)
