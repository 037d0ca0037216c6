"""Which critics to try, cheap ones first; each candidate builds on what validated best before it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from mi_ray.mi.auto import counts, gaussian, local, mixture, neural, two_state, within
from mi_ray.mi.auto.bound import Ratios
from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.proposals import CriticFitter, Evidence, Proposal
from mi_ray.mi.auto.stacking import Stack, Stacker, beats
from mi_ray.mi.auto.threads import side_by_side


@dataclass(frozen=True)
class CriticCandidate:
    # Nothing, on data that it does not suit. The proposals of a list are fitted at the same time.
    propose: Callable[[Evidence], Iterable[Proposal | list[Proposal]]]
    is_costly: bool = False  # tried after the cheap ones are mixed, and refitted on fewer folds


CANDIDATES = (
    CriticCandidate(gaussian.propose),  # first: the others start from its fit
    CriticCandidate(within.propose),
    CriticCandidate(counts.propose),
    CriticCandidate(gaussian.propose_class_means),
    CriticCandidate(two_state.propose),
    CriticCandidate(mixture.propose),
    CriticCandidate(local.propose),
    CriticCandidate(neural.propose, is_costly=True),
)

_NOTHING = Proposal("constant", lambda fold: CONSTANT)
_COSTLY_MARGIN = 0.012  # nats. Cheap critics can be refitted to score every row, which is worth a little bias
_REFIT_NATS, _REFIT_ERRORS = 0.03, 3  # a refit may lose so much, plus so many standard errors


class Search:
    def __init__(self, fold: Fold, stratified: bool) -> None:
        self.fold, self.stratified, self.evidence = fold, stratified, Evidence(fold, stratified)
        self.recipes: dict[str, CriticFitter] = {}
        self.threaded: set[str] = set()  # critics that get one thread each
        self.ratios: dict[str, Ratios] = {}
        self.stacker = Stacker(self.ratios, len(fold.train), stratified, fold.dependence.of(fold.validation))
        self.scores = self.evidence.scores

    def run(self) -> tuple[Stack, bool]:
        """The best mixture of critics, and whether it took the costly ones."""
        evidence, alone = self.evidence, self.stacker.alone
        self._add(_NOTHING)
        self._try_candidates(costly=False)
        start = alone(evidence.favourite)
        for rival in map(alone, (_NOTHING.name, evidence.leader())):
            start = rival if beats(rival, start) else start
        evidence.cheap = cheap = self.stacker.improve(start, list(self.scores))
        if not self._try_candidates(costly=True):
            return cheap, False
        full = self.stacker.improve(alone(evidence.leader()), list(self.scores))
        return (full, True) if beats(full, cheap, _COSTLY_MARGIN) else (cheap, False)

    def critic(self, name: str, fold: Fold) -> RatioCritic:
        fit = partial(self.recipes[name], fold)
        return fold.cached(name, (lambda: side_by_side([fit])[0]) if name in self.threaded else fit)

    def still_validates(self, stack: Stack, refitted: dict[str, RatioCritic]) -> bool:
        """Now and then a refit on other rows goes wrong, by a poor local optimum or a missed column."""
        ratios = {name: self.fold.score(critic, self.fold.validation) for name, critic in refitted.items()}
        again = Stacker(ratios, len(self.fold.train), self.stratified).judge(stack.weights)
        losses = stack.nats - again.nats
        error = self.fold.dependence.error(losses, self.fold.validation)
        return bool(losses.mean() < _REFIT_NATS + _REFIT_ERRORS * error)

    def _try_candidates(self, costly: bool) -> bool:
        """Whether any had a critic to propose."""
        before = len(self.scores)
        for candidate in CANDIDATES:
            if candidate.is_costly == costly:
                for proposed in candidate.propose(self.evidence):
                    if isinstance(proposed, Proposal):
                        self._add(proposed)
                    else:
                        self._add_together(proposed)
        return len(self.scores) > before

    def _add(self, proposal: Proposal) -> None:
        self._note(proposal, self._validate(proposal))

    def _add_together(self, proposals: list[Proposal]) -> None:
        self.threaded.update(proposal.name for proposal in proposals)
        validated = side_by_side([partial(self._validate, proposal) for proposal in proposals])
        for proposal, ratios in zip(proposals, validated, strict=True):
            self._note(proposal, ratios)

    def _validate(self, proposal: Proposal) -> Ratios:
        critic = self.fold.cached(proposal.name, partial(proposal.fit, self.fold))
        is_known = critic is CONSTANT and self.ratios
        return self.ratios[_NOTHING.name] if is_known else self.fold.score(critic, self.fold.validation)

    def _note(self, proposal: Proposal, ratios: Ratios) -> None:
        name = proposal.name
        self.evidence.tried[name], self.recipes[name], self.ratios[name] = proposal, proposal.fit, ratios
        self.scores[name] = self.stacker.alone(name).score
