"""Cross-validated regression on z, with no tuning: boosted ridge fits on lines, hinges, products and kernels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from mi_ray.mi.auto.variable import MAX_COMPONENTS, Variable
from mi_ray.mi.dependence import RowDependence

MOST_CURVED = 32  # targets. With more, only so many principal components get a curved fit
_FOLDS, _ROUNDS = 5, 4
_FITTED_ROWS, _CHUNK = 6000, 8192
_MOST_TERMS = 300  # in a curved basis
_MOST_MULTIPLIED, _MOST_INDICES = 20, 3  # columns
_PENALTIES = 10.0 ** np.array([-11, -8, -6, -5, -4, -3, -2.3, -1.6, -1, -0.3, 0.4, 1.1])  # a row, a term
_LEAST_GAIN = 0.002  # of the loss
_LINES_FIRST, _FAINTEST_TERM = 30, 0.003  # a weight; a sum of squares, where each basis has a variance of 1

TermsOfRows = Callable[[np.ndarray], np.ndarray]  # row numbers -> (rows, terms)


@dataclass(frozen=True)
class _Basis:
    terms: TermsOfRows
    values: np.ndarray  # (fitted rows, terms)
    spectra: list[tuple[np.ndarray, np.ndarray]]  # for each fold, of the other folds' products
    turned: list[np.ndarray]  # each fold's own rows on those axes


class Regression:
    """Held-out units choose the terms and penalties. A row's prediction is the mean of the folds' fits, which
    is one smooth function of z; with `held_out`, it is that of the one fold that never saw the row."""

    def __init__(self, z: Variable, dependence: RowDependence, seed: int, held_out: bool = False) -> None:
        self.z, self.dependence, self.seed, self.held_out = z, dependence, seed, held_out
        self.parts = dependence.split(np.arange(len(z.symbols)), [1] * _FOLDS, seed)
        sample = [part[: _FITTED_ROWS // _FOLDS] for part in self.parts]
        self.rows, ends = np.concatenate(sample), np.cumsum([len(part) for part in sample])
        self.folds = [slice(end - len(part), end) for end, part in zip(ends, sample, strict=True)]
        self.bases = [
            self._basis(terms) for terms in _bases(z, np.random.default_rng(seed).permutation(self.rows))
        ]

    def predict(self, targets: np.ndarray, *, robust: bool = False) -> np.ndarray:
        """(N, D). With `robust`, far outliers have little say, and the fit is of a centre, not the mean."""
        mean = np.median(targets, axis=0) if robust else targets.mean(axis=0)
        targets = targets - mean
        if targets.shape[1] <= 2 * MOST_CURVED:
            return mean + self._curved(targets, robust)
        chunks = np.array_split(targets, targets.shape[1] // 64, axis=1)
        lines = np.hstack([self._boosted(chunk, self.bases[:1], robust) for chunk in chunks])
        axes = leading_axes((targets - lines)[self.rows], MOST_CURVED)
        return mean + lines + self._curved((targets - lines) @ axes, robust) @ axes.T

    def _curved(self, targets: np.ndarray, robust: bool) -> np.ndarray:
        """Among many columns, a curve is easier to find along the directions that a first fit has found."""
        fits = self._boosted(targets, self.bases, robust)
        found = fits[:, fits.any(axis=0)] / targets[:, fits.any(axis=0)].std(axis=0)
        if len(self.z.columns) <= 2 or not found.size:
            return fits
        indices = Variable(found @ leading_axes(found, _MOST_INDICES))
        again = Regression(indices, self.dependence, self.seed, self.held_out)
        return fits + again._boosted(targets - fits, again.bases, robust)

    def _basis(self, terms: TermsOfRows) -> _Basis:
        plain = terms(self.rows)
        centre, scale = plain.mean(axis=0), np.sqrt(plain.var(axis=0).mean()) + 1e-30

        def scaled(rows: np.ndarray) -> np.ndarray:  # the constant is so large that no penalty shrinks it
            return np.column_stack([(terms(rows) - centre) / scale, np.full(len(rows), 30.0)])

        values = scaled(self.rows)
        products = [values[fold].T @ values[fold] for fold in self.folds]
        spectra = [tuple(np.linalg.eigh(sum(products) - own)) for own in products]
        turned = [values[fold] @ axes for fold, (_, axes) in zip(self.folds, spectra, strict=True)]
        return _Basis(scaled, values, [(sizes.clip(0), axes) for sizes, axes in spectra], turned)

    def _boosted(self, targets: np.ndarray, bases: list[_Basis], robust: bool) -> np.ndarray:
        """Each round adds to each column the fit that lowers its held-out loss most. Folds never mix."""
        left = np.tile(targets[self.rows], (_FOLDS, 1, 1))  # (fold, rows, D): what that fold's fit leaves
        weights = [np.zeros((_FOLDS, basis.values.shape[1], targets.shape[1])) for basis in bases]
        active = np.arange(targets.shape[1])
        for done in range(_ROUNDS):
            current = left[:, :, active]
            held_out = np.vstack([current[index, fold] for index, fold in enumerate(self.folds)])
            reach = 2 * np.quantile(np.abs(held_out), 0.9, axis=0) + 1e-300 if robust else None
            # A far value may be an outlier, or follow a far z: the rounds take turns to believe it.
            aims = [current] if reach is None else [current.clip(-reach, reach), current][: 2 - done % 2]
            tries = [(index, aim) for index in range(len(bases)) for aim in aims]
            fits = [self._ridge(bases[index], aim, held_out, reach) for index, aim in tries]
            losses = np.array([loss for loss, _ in fits])
            gains = losses.min(axis=0) < (1 - _LEAST_GAIN) * _loss(held_out, reach)
            for place, ((index, _), (_, step)) in enumerate(zip(tries, fits, strict=True)):
                chosen = gains & (losses.argmin(axis=0) == place)
                weights[index][:, :, active[chosen]] += step[:, :, chosen]
                left[:, :, active[chosen]] -= bases[index].values @ step[:, :, chosen]
            if not len(active := active[gains]):
                break
        predictions = np.zeros(targets.shape)
        for basis, of_basis in zip(bases, weights, strict=True):
            if not self.held_out:
                of_basis[:] = of_basis.mean(axis=0)
            for part, of_fold in zip(self.parts, of_basis, strict=True):
                for start in range(0, len(part) * bool(of_fold.any()), _CHUNK):
                    rows = part[start : start + _CHUNK]
                    predictions[rows] += basis.terms(rows) @ of_fold
        return predictions

    def _ridge(
        self, basis: _Basis, aims: np.ndarray, held_out: np.ndarray, reach: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's held-out loss (D,) and weights (fold, terms, D), at its best penalty."""
        losses, paths = np.zeros((len(_PENALTIES), held_out.shape[1])), []
        for fold, aim, (sizes, axes), turned in zip(
            self.folds, aims, basis.spectra, basis.turned, strict=True
        ):
            moments = axes.T @ (basis.values.T @ aim - basis.values[fold].T @ aim[fold])
            paths.append(moments[:, None] / (sizes[:, None] + _PENALTIES * len(aim))[..., None])
            losses += _loss(held_out[fold, None] - np.tensordot(turned, paths[-1], 1), reach)
        best, columns = losses.argmin(axis=0), np.arange(losses.shape[1])
        weights = [
            axes @ path[:, best, columns] for path, (_, axes) in zip(paths, basis.spectra, strict=True)
        ]
        return losses[best, columns], np.array(weights)


def _loss(errors: np.ndarray, reach: np.ndarray | None) -> np.ndarray:
    return (errors**2 if reach is None else np.log1p(np.minimum(np.abs(errors) / reach, 1e100) ** 2)).sum(
        axis=0
    )


def time_in(z: Variable) -> np.ndarray | None:
    """(N,): a column that rises or falls with every row."""
    return next((one for one in z.columns[~z.unordered] if abs(np.sign(np.diff(one)).mean()) == 1), None)


def leading_axes(values: np.ndarray, count: int) -> np.ndarray:
    """(D, ≤ count): the first principal directions."""
    sample = values[:: len(values) // _FITTED_ROWS + 1]
    sample = sample - sample.mean(axis=0)
    variances, axes = np.linalg.eigh(sample.T @ sample)
    return axes[:, variances > 1e-6 * variances[-1]][:, ::-1][:, :count]


def smooth_functions(z: Variable, most: int, seed: int) -> np.ndarray:
    """(N, ≤ most): z's lines, then its smoothest curves."""
    n = len(z.symbols)
    sample = np.random.default_rng(seed).permutation(n)[:_FITTED_ROWS]
    bases = list(_bases(z, sample))
    scales = [np.sqrt(terms(sample).var(axis=0).sum()) + 1e-30 for terms in bases]
    scales[0] /= _LINES_FIRST

    def stacked(rows: np.ndarray) -> np.ndarray:
        return np.hstack([terms(rows) / scale for terms, scale in zip(bases, scales, strict=True)])

    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(stacked(sample).T)))
    axes = axes[:, sizes * n > _FAINTEST_TERM][:, ::-1][:, : min(most, _MOST_TERMS)]
    return np.vstack([stacked(rows) @ axes for rows in np.array_split(np.arange(n), n // _CHUNK + 1)])


def _bases(z: Variable, sample: np.ndarray) -> Iterator[TermsOfRows]:
    """Lines first. `sample` is row numbers in random order."""
    scaled, most = z.features("scaled"), min(_MOST_TERMS, len(sample) // 3)
    numbers = z.columns[~z.unordered].T
    numbers = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)  # outliers stay where they are
    if numbers.shape[1] > 2 * MAX_COMPONENTS:
        lines = z.components("scaled", MAX_COMPONENTS)
    else:
        lines = np.hstack([numbers, z.features("levels")[:, numbers.shape[1] :]])
    yield lambda rows: lines[rows].astype(float)
    width = numbers.shape[1]
    if width and (count := min(most // width, 40)) >= 3:
        knots = np.quantile(numbers[sample], np.arange(1, count) / count, axis=0)
        yield lambda rows: np.hstack([lines[rows], *np.abs(numbers[rows] - knots[:, None])])
    if (time := time_in(z)) is not None and most > 40:  # seasons may come and go many times
        moments = np.quantile(time[sample], np.arange(1, most) / most)
        yield lambda rows: np.hstack([lines[rows], np.abs(time[rows, None] - moments) / time.std()])
    if 0 < width <= _MOST_MULTIPLIED:
        first, second = np.triu_indices(width)
        yield lambda rows: np.hstack([lines[rows], numbers[rows][:, first] * numbers[rows][:, second]])
    landmarks = scaled[sample[: min(most, 100 * scaled.shape[1])]]
    for share in (2, 0.4, 0.06) if scaled.shape[1] <= 3 else (2, 0.5):
        yield _kernel(scaled, landmarks, share * scaled[sample].var(axis=0).sum())


def _kernel(points: np.ndarray, landmarks: np.ndarray, reach: float) -> TermsOfRows:
    """Nyström's features of a Gaussian kernel."""

    def likeness(these: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(these, landmarks, "sqeuclidean") / (2 * reach))

    sizes, axes = np.linalg.eigh(likeness(landmarks))
    real = sizes > 1e-11 * sizes[-1]
    turn = axes[:, real] / np.sqrt(sizes[real])
    return lambda rows: likeness(points[rows]) @ turn
