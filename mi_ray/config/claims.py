"""The rule by which a report judges a claim. A sweep declares it, so it is written before the run."""

from typing import Any, Literal

from pydantic import Field

from mi_ray.config.base import Section
from mi_ray.config.resolve import validated

Rule = Literal["above", "below", "no effect", "not below"]

# The smallest differences that matter, unless a claim needs another.
ACCURACY_MARGIN = 1.0  # percentage points
BITS_MARGIN = 0.1
TAU_MARGIN = 0.1


class ClaimRule(Section):
    rule: Rule
    margin: float = Field(ge=0)  # in the claim's own unit: points of accuracy, bits or τ


class _Declared(Section):
    claims: dict[str, ClaimRule]


def checked_claims(claims: Any) -> dict[str, dict[str, Any]]:
    return validated(_Declared, {"claims": claims}).model_dump()["claims"]
