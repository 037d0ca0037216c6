"""One division of the rows, and the inputs that critics derive from its training rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from mi_ray.mi.auto.bound import Ratios, score
from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.negatives import score_by_design
from mi_ray.mi.auto.screening import screen
from mi_ray.mi.auto.variable import Variable, View
from mi_ray.mi.dependence import INDEPENDENT, RowDependence

T = TypeVar("T")
MAX_FEATURES = 1100  # a variable, in any one critic
_FEW_GIVEN = 8  # columns


@dataclass(frozen=True)
class FeatureChoice:
    """Which features a critic reads: all, those that pass screening, or so many principal components."""

    view: View
    subset: Literal["all", "screened"] | int

    def __str__(self) -> str:
        subset = f"{self.subset} components" if isinstance(self.subset, int) else f"{self.subset} columns"
        return f"{self.view}, {subset}"


@dataclass
class Fold:
    x: Variable
    y: Variable
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    seed: int
    _cache: dict[Hashable, Any] = field(default_factory=dict)
    dependence: RowDependence = INDEPENDENT
    given_columns: int = 0  # so many of x's first columns are the z of I(x; y | z)

    def score(self, critic: RatioCritic, rows: np.ndarray, extra: np.ndarray | None = None) -> Ratios:
        if self.dependence.units is None and self.dependence.strata is None:
            return score(critic, rows, extra)
        return score_by_design(critic, rows, extra, self.dependence)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def screened(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Masks over the features of x and y. A column's features stay or go together."""
        columns = self.cached("screened", self._screen)
        x_mask, y_mask = (
            np.isin(variable.sources(view), kept)
            for variable, kept in zip((self.x, self.y), columns, strict=True)
        )
        return x_mask, y_mask

    def features(self, inputs: FeatureChoice) -> tuple[np.ndarray, np.ndarray]:
        """(N, p) and (N, q), for every row."""
        view, subset = inputs.view, inputs.subset
        if isinstance(subset, int):
            x, y = (_reduced(variable, view, subset) for variable in (self.x, self.y))
            return x, y
        x, y = self.x.features(view), self.y.features(view)
        if subset == "all":
            return x, y
        x_mask, y_mask = self.screened(view)
        return self.cached(inputs, lambda: (x[:, x_mask], y[:, y_mask]))

    def _screen(self) -> list[np.ndarray]:
        rows = self.train[:20_000]
        found = screen(
            self.x.features("levels")[rows], self.y.features("levels")[rows], self.dependence.of(rows)
        )
        most = min(MAX_FEATURES, len(self.train) // 8)
        x, y = (
            variable.sources("levels")[kept[:most]]
            for variable, kept in zip((self.x, self.y), found, strict=True)
        )
        if len(x) and 0 < self.given_columns <= _FEW_GIVEN:  # z can change a dependence, and show none itself
            x = np.union1d(x, np.arange(self.given_columns))
        return [x, y]


def _reduced(variable: Variable, view: View, count: int) -> np.ndarray:
    """Labels are never reduced: their classes have no leading directions."""
    is_labels = len(variable.columns) == 1 and bool(variable.unordered[0])
    return variable.features(view) if is_labels else variable.components(view, count)
