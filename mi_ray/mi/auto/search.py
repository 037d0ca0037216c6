"""Which critics to try, cheap ones first; each stage builds on what validated best before it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mi_ray.mi.auto import mixture
from mi_ray.mi.auto.bound import Ratios, score
from mi_ray.mi.auto.counts import counts_critic
from mi_ray.mi.auto.critic import CONSTANT, Critic
from mi_ray.mi.auto.fold import MAX_FEATURES, Fold, Inputs
from mi_ray.mi.auto.gaussian import canonical, class_means_critic, gaussian_critic
from mi_ray.mi.auto.neural import BACKWARDS, NEURAL
from mi_ray.mi.auto.side import View
from mi_ray.mi.auto.sources import sources_critic
from mi_ray.mi.auto.stacking import Stack, Stacker, beats

Recipe = Callable[[Fold], Critic]  # fits a critic on a fold's training rows


class Search:
    def __init__(self, fold: Fold, stratified: bool) -> None:
        self.fold, self.stratified = fold, stratified
        self.recipes: dict[str, Recipe] = {}
        self.ratios: dict[str, Ratios] = {}
        self.stacker = Stacker(self.ratios, len(fold.train), stratified)
        self.scores: dict[str, float] = {}

    def run(self) -> tuple[Stack, bool]:
        """The best mixture of critics, and whether it has a neural one."""
        self._add("constant", lambda fold: CONSTANT)
        inputs, sparse, name = self._try_gaussians()
        # A Gaussian critic has passed a test on the training rows: only a clear loss unseats it.
        start, nothing = self.stacker.alone(name), self.stacker.alone("constant")
        self._try_discrete(inputs)
        self._add(f"two-state sources ({inputs})", partial(sources_critic, inputs=inputs, sparse=sparse))
        view = self._try_mixtures(inputs)
        start = nothing if beats(nothing, start) else start
        leader = self.stacker.alone(max(self.scores, key=lambda name: self.scores[name]))
        cheap = self.stacker.improve(leader if beats(leader, start) else start, list(self.recipes))
        if not self._try_networks(cheap, inputs, sparse, view):
            return cheap, False
        best = max(self.scores, key=lambda name: self.scores[name])
        full = self.stacker.improve(self.stacker.alone(best), list(self.recipes))
        # Cheap critics can be refitted to score every row, which is worth a little bias.
        return (full, True) if beats(full, cheap, margin=0.012) else (cheap, False)

    def critic(self, name: str, fold: Fold) -> Critic:
        return fold.cached(name, lambda: self.recipes[name](fold))

    def still_validates(self, stack: Stack, refitted: dict[str, Critic]) -> bool:
        """Now and then a refit on other rows goes wrong, by a poor local optimum or a missed column."""
        ratios = {name: score(critic, self.fold.validation) for name, critic in refitted.items()}
        again = Stacker(ratios, len(self.fold.train), self.stratified).judge(stack.weights)
        losses = stack.nats - again.nats
        return bool(losses.mean() < 0.03 + 3 * losses.std() / math.sqrt(len(losses)))

    def _add(self, name: str, recipe: Recipe) -> float:
        self.recipes[name] = recipe
        critic = self.critic(name, self.fold)
        is_known = critic is CONSTANT and self.ratios
        self.ratios[name] = self.ratios["constant"] if is_known else score(critic, self.fold.validation)
        self.scores[name] = self.stacker.alone(name).score
        return self.scores[name]

    def _views(self) -> list[View]:
        has_levels = self.fold.x.has_levels or self.fold.y.has_levels
        return ["ranks", "scaled", "levels"] if has_levels else ["ranks", "scaled"]

    def _try_gaussians(self) -> tuple[Inputs, bool, str]:
        tried: dict[tuple[Inputs, bool, str], float] = {}
        n = len(self.fold.train)
        for view in self._views():
            widths = [side.features(view).shape[1] for side in (self.fold.x, self.fold.y)]
            options = [Inputs(view, "screened")]
            if max(widths) <= MAX_FEATURES and sum(widths) <= n / 2:
                is_everything = all(mask.all() for mask in self.fold.screened(view))
                options += [] if is_everything else [Inputs(view, "all")]
            if view == "scaled":  # ranks would bend the linear structure that components rely on
                options += [
                    Inputs(view, k) for k in (4, 16, 48, 160, 512) if k < max(widths) / 1.5 and k <= n / 5
                ]
            for inputs in options:
                width = sum(side.shape[1] for side in self.fold.features(inputs))
                is_large = 12 <= width <= 600 and isinstance(inputs.subset, str)
                for sparse in [False, True] if is_large else [False]:
                    name = f"{'sparse ' * sparse}gaussian ({inputs})"
                    tried[inputs, sparse, name] = self._add(
                        name, partial(gaussian_critic, inputs=inputs, sparse=sparse)
                    )
        found = [key for key in tried if len(canonical(self.fold, *key[:2]).rho)]
        # Near ties go to the plain fit, which is the steadier on other rows.
        best = max(found or tried, key=lambda key: tried[key] - 0.003 * key[1])
        # On data far from Gaussian, a real direction can lower the critic's score. Later stages need it.
        richest = max(
            (key for key in found if key[0].view == best[0].view), key=self._linear_nats, default=best
        )
        inputs, sparse, _ = richest if self._linear_nats(richest) > self._linear_nats(best) + 0.15 else best
        return inputs, sparse, best[2]

    def _linear_nats(self, key: tuple[Inputs, bool, str]) -> float:
        """The Gaussian formula on the validation rows' correlations, less twice its bias."""
        fit, rows = canonical(self.fold, *key[:2]), self.fold.validation
        u, v = fit.u[rows], fit.v[rows]
        rho = (u * v).sum(axis=0) / np.sqrt((u * u).sum(axis=0) * (v * v).sum(axis=0) + 1e-30)
        return float(-np.log1p(-(rho.clip(0, 0.999) ** 2)).sum() / 2 - len(rho) / len(rows))

    def _try_networks(self, cheap: Stack, inputs: Inputs, sparse: bool, view: View) -> bool:
        """False if a table of counts leaves nothing for them to find."""
        is_one_table = len(self.fold.x.columns) == len(self.fold.y.columns) == 1
        if is_one_table and any(name.startswith("counts") and w > 0.5 for name, w in cheap.weights.items()):
            return False
        for kind, recipe in NEURAL.items():
            # A discrete y is the easier to predict. Where no network beat the linear fit, nor will a third.
            is_linear = all("gaussian" in name for name in cheap.weights) and cheap.score > 0.02
            if kind == BACKWARDS and (
                self.stratified or (is_linear and max(self.scores.values()) < cheap.score + 0.01)
            ):
                continue
            self._add(kind, partial(recipe, inputs=inputs, sparse=sparse, view=view))
        return True

    def _try_discrete(self, inputs: Inputs) -> None:
        fold = self.fold
        if max(fold.x.n_symbols, fold.y.n_symbols) <= len(fold.x.symbols) / 2:
            for discount in (0.3, 0.9, 1.9):
                self._add(f"counts (discount {discount})", partial(counts_critic, discount=discount))
        if self.stratified and fold.y.n_symbols <= MAX_FEATURES:
            for sharpness in (1.0, 0.6, 0.3):
                recipe = partial(class_means_critic, inputs=inputs, sharpness=sharpness)
                self._add(f"class means (sharpness {sharpness})", recipe)

    def _try_mixtures(self, linear: Inputs) -> View:
        """Returns the view in which the dependence was easiest to describe."""
        best = {linear.view: max(score for name, score in self.scores.items() if "gaussian" in name)}
        spaces: list[tuple[Inputs, bool]] = [
            (Inputs(view, "screened"), False) for view in ("ranks", "scaled")
        ]
        widths = [side.shape[1] for side in self.fold.features(spaces[0][0])]
        if not all(widths):  # the dependence may lie in no single pair of columns
            spaces = [(Inputs(view, "all"), False) for view in ("ranks", "scaled")]
        elif sum(widths) > 2 * len(canonical(self.fold, linear).rho) + 4:
            spaces.append((linear, True))
        for inputs, project in spaces:
            x, y = _mixture_features(self.fold, inputs, project)
            width = x.shape[1] + y.shape[1]
            if not (x.shape[1] and y.shape[1] and width <= mixture.MAX_WIDTH):
                continue
            path, rows = _path(self.fold, inputs, project), self.fold.validation
            likelihoods = {1: path.likelihood(1, rows)}
            for k in (2, 4, 8, 16, 32, 64):
                if k * width > 128 or k * (width + 1) * (width + 2) > len(self.fold.train):
                    break
                likelihoods[k] = path.likelihood(k, rows)
                if k > 2 and likelihoods[k] < likelihoods[k // 2] + 0.01:
                    break
            k = max(likelihoods, key=lambda k: likelihoods[k])
            if likelihoods[k] > likelihoods[1] + 0.005:
                name = f"mixture of {k} ({inputs}{', canonical' * project})"
                found = self._add(name, partial(_mixture_critic, inputs=inputs, project=project, k=k))
                best[inputs.view] = max(found, best.get(inputs.view, -math.inf))
        return max(best, key=lambda view: best[view])


def _mixture_features(fold: Fold, inputs: Inputs, project: bool) -> tuple[np.ndarray, np.ndarray]:
    return (canonical(fold, inputs).u, canonical(fold, inputs).v) if project else fold.features(inputs)


def _path(fold: Fold, inputs: Inputs, project: bool) -> mixture.MixturePath:
    x, y = _mixture_features(fold, inputs, project)
    return fold.cached(("path", inputs, project), lambda: mixture.MixturePath(x, y, fold.train, fold.seed))


def _mixture_critic(fold: Fold, inputs: Inputs, project: bool, k: int) -> Critic:
    if not all(side.shape[1] for side in _mixture_features(fold, inputs, project)):
        return CONSTANT  # this fold's screening found nothing
    return _path(fold, inputs, project).critic(k)
