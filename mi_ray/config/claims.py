"""The rule by which a report judges a claim. A sweep declares it, so it is written before the run."""

from typing import Literal

from pydantic import Field

from mi_ray.config.base import Section

Rule = Literal["above", "below", "no effect", "not below"]


class ClaimRule(Section):
    rule: Rule
    margin: float = Field(ge=0)  # in the claim's own unit: points of accuracy, bits or τ
