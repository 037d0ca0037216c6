"""Chooses what the neural critics read and predict, from the best linear fit."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mi_ray.mi.auto.bound import ceiling
from mi_ray.mi.auto.contrastive import contrastive_critic
from mi_ray.mi.auto.critic import CONSTANT, RatioCritic
from mi_ray.mi.auto.density import MAX_TARGETS, Targets, density_critic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import canonical
from mi_ray.mi.auto.proposals import Evidence, Proposal
from mi_ray.mi.auto.stacking import NOTHING_FOUND
from mi_ray.mi.auto.variable import Variable, View

_MAX_INPUTS = 160
_FEW_LEVELS = 16  # up to here a numeric column is read as classes, even if linear critics did not need that
_AJAR = 0.05  # the starting gate of a feature that screening dropped
_TABLE_SHARE = 0.5  # of the cheap mixture: with more, a table of counts leaves nothing to find
_NETWORK_GAIN = 0.01  # nats
_NO_ROOM = 0.5  # nats below the ceiling, where no critic could show much more


def _features(
    variable: Variable, found: np.ndarray, variates: np.ndarray, view: View
) -> tuple[np.ndarray, np.ndarray]:
    """Features (N, F) and their starting gates (F,). `found` lists the columns that passed screening."""
    features, kept = variable.features(view), np.isin(variable.sources(view), found)
    is_narrow = len(variable.columns) <= _MAX_INPUTS
    if is_narrow:
        gates = np.where(kept, 1.0, _AJAR) if kept.any() else np.ones(len(kept))
    elif 0 < len(found) <= _MAX_INPUTS:
        features, gates = features[:, kept], np.ones(kept.sum())
    else:
        features = variable.components("scaled", _MAX_INPUTS)
        gates = np.ones(features.shape[1])
    k = variates.shape[1]
    if k and (gates == 1).sum() > max(2 * k, 24) and len(variable.columns) > 24:  # the variates sum up much
        size = np.sqrt(k / (features[:2000].var(axis=0) * gates**2).sum())
        return np.hstack([variates, features], dtype=np.float32), np.append(
            np.ones(k), gates * min(1, size / 4)
        )
    return features, gates


def _view(variable: Variable, view: View, inputs: FeatureChoice) -> View:
    sizes = [codes.max() + 1 for codes in variable.levels.values()]
    return (
        "levels" if inputs.view == "levels" or (variable.has_levels and max(sizes) <= _FEW_LEVELS) else view
    )


def _found(fold: Fold) -> list[np.ndarray]:
    masks = fold.screened("ranks")
    return [
        np.unique(variable.sources("ranks")[mask])
        for variable, mask in zip((fold.x, fold.y), masks, strict=True)
    ]


def _contrastive(
    fold: Fold, inputs: FeatureChoice, sparse: bool, view: View, rival: float = 0
) -> RatioCritic:
    start, found = canonical(fold, inputs, sparse), _found(fold)
    x = _features(fold.x, found[0], start.u, _view(fold.x, view, inputs))
    y = _features(fold.y, found[1], start.v, _view(fold.y, view, inputs))
    return contrastive_critic(fold, x, y, start, rival)


def _density(
    fold: Fold, inputs: FeatureChoice, sparse: bool, view: View, rival: float = 0, *, backwards: bool
) -> RatioCritic:
    start, found = canonical(fold, inputs, sparse), _found(fold)
    variables = [(fold.x, found[0], start.u), (fold.y, found[1], start.v)]
    (source, source_found, source_variates), (target, columns, variates) = (
        variables[::-1] if backwards else variables
    )
    columns = columns if len(columns) else np.arange(len(target.columns))
    if len(columns) <= MAX_TARGETS:
        most = np.inf if inputs.view == "levels" else _FEW_LEVELS
        discrete = [
            c
            for c in columns.tolist()
            if c in target.levels and (target.unordered[c] or target.levels[c].max() < most)
        ]
        real_view: View = "scaled" if view == "scaled" else "ranks"
        reals = target.features(real_view)[
            :, np.isin(target.sources(real_view), np.setdiff1d(columns, discrete))
        ]
        targets = Targets(reals, [target.levels[column] for column in discrete])
    elif 0 < variates.shape[1] <= MAX_TARGETS:
        targets = Targets(variates, [])
    else:
        return CONSTANT
    features = _features(source, source_found, source_variates, _view(source, view, inputs))
    critic = density_critic(fold, features, source_variates, targets, rival)
    return critic.transposed() if backwards else critic


BACKWARDS = "density of x given y"
NEURAL: dict[str, Callable[..., RatioCritic]] = {
    "contrastive network": _contrastive,
    "density of y given x": partial(_density, backwards=False),
    BACKWARDS: partial(_density, backwards=True),
}


def propose(evidence: Evidence) -> Iterator[list[Proposal]]:
    fold, cheap, tried = evidence.fold, evidence.cheap, evidence.tried
    is_table = any(tried[name].is_table and share > _TABLE_SHARE for name, share in cheap.weights.items())
    if is_table and len(fold.x.columns) == len(fold.y.columns) == 1:
        return
    if cheap.score > ceiling(len(fold.validation), cheap.alpha) - _NO_ROOM:
        return
    *forwards, backwards = (
        Proposal(
            name,
            partial(
                fit, inputs=evidence.inputs, sparse=evidence.sparse, view=evidence.view, rival=cheap.score
            ),
        )
        for name, fit in NEURAL.items()
    )
    is_linear = all(tried[name].is_linear for name in cheap.weights) and cheap.score > NOTHING_FOUND
    if evidence.stratified:  # a discrete y is the easier to predict
        yield forwards
    elif not is_linear:
        yield [*forwards, backwards]
    else:
        yield forwards
        if (
            max(evidence.scores.values()) >= cheap.score + _NETWORK_GAIN
        ):  # or one more will not beat it either
            yield [backwards]
