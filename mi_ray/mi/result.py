"""An estimate of mutual information, with what it means."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class MIEstimate:
    mi_bits: float  # on held-out rows; may be negative
    low_bits: float  # 95% interval, from resampling held-out source items
    high_bits: float
    kind: Literal["lower_bound", "plug_in"]
    ceiling_bits: float | None  # the most that this method could read here; None if it has no limit
    saturated: bool  # the estimate sits at the ceiling, so the truth may be higher
    estimator: str
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict, repr=False)

    def __float__(self) -> float:
        return self.mi_bits

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def estimate_columns(name: str, estimate: MIEstimate | None) -> dict[str, Any]:
    """`NAME_bits`, `NAME_low_bits` and so on. Without an estimate, they are all None."""
    fields = ("mi_bits", "low_bits", "high_bits", "ceiling_bits", "saturated", "kind")
    return {f"{name}_{part.removeprefix('mi_')}": getattr(estimate, part, None) for part in fields}
