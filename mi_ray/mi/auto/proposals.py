"""What passes between the search and its candidates."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.stacking import Stack
from mi_ray.mi.auto.variable import View

CriticFitter = Callable[[Fold], RatioCritic]  # fits a critic on a fold's training rows


@dataclass(frozen=True)
class Proposal:
    """One critic to try. The search scores it before it asks the candidate for its next."""

    name: str  # unique, and shown to the user
    fit: CriticFitter
    is_linear: bool = False
    is_table: bool = False  # of counts


@dataclass
class Evidence:
    """What the validation rows have shown so far."""

    fold: Fold
    stratified: bool  # y is discrete, and every split keeps its shares
    tried: dict[str, Proposal] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)  # nats
    favourite: str = field(init=False)  # the critic that only a clear loss unseats
    inputs: FeatureChoice = field(init=False)  # of the linear fit that later candidates start from,
    sparse: bool = field(init=False)  # and whether it zeroes weak covariances
    view: View = field(init=False)  # in which the dependence was easiest to describe
    cheap: Stack = field(init=False)  # the best mixture without networks, once all those are tried

    def leader(self) -> str:
        return max(self.scores, key=lambda name: self.scores[name])
