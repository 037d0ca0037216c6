"""An estimate of mutual information, with what it means."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class MIEstimate:
    """An estimate of mutual information. `float()` gives its bits, and `to_dict()` all of it.

    Args:
        mi_bits: The estimate. On held-out rows it can be negative.
        low_bits: The low end of its 95% interval over source items.
        high_bits: The high end.
        kind: `lower_bound`, or `plug_in`, which can err either way.
        ceiling_bits: The most that this method could read here; None if it has no limit.
        saturated: The estimate sits at the ceiling, so the truth may be higher.
        estimator: Its name.
        warnings: What a reader should know.
        details: What was fitted, and on how many rows.
        lower_bound_bits: The best true lower bound: `mi_bits` itself, or the one beside a plug-in, if any.
        p_value: Of the hypothesis that the MI is 0. `estimate_mi` gives it.

    Example:
        >>> float(mi_ray.MIEstimate(1.0, 0.9, 1.1, "lower_bound", 2.0, False, "auto"))
        1.0
    """

    mi_bits: float
    low_bits: float
    high_bits: float
    kind: Literal["lower_bound", "plug_in"]
    ceiling_bits: float | None
    saturated: bool
    estimator: str
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    lower_bound_bits: float | None = None
    p_value: float | None = None

    def __float__(self) -> float:
        return self.mi_bits

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def estimate_columns(name: str, estimate: MIEstimate | None) -> dict[str, Any]:
    """`NAME_bits`, `NAME_low_bits` and so on. Without an estimate, they are all None."""
    fields = ("mi_bits", "low_bits", "high_bits", "ceiling_bits", "saturated", "kind")
    return {f"{name}_{part.removeprefix('mi_')}": getattr(estimate, part, None) for part in fields}
