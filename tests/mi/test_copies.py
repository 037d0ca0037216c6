import numpy as np
import pytest

from mi_ray.mi.copies import rows_without_copies

N = 1500


def shifted(x, rng):
    return x, x + rng.integers(2, size=N)


def many_atoms(rng):
    return np.where(rng.random(N) < 0.5, [[0.37], [0.11]] * rng.integers(20, size=N), rng.normal(size=(2, N)))


FAMILIES = {
    "zero together": lambda rng: rng.gamma(2, 5, (2, N)) * (rng.random(N) < 0.3),
    "sparse": lambda rng: rng.gamma(2, 1, (2, N, 8)) * (rng.random((2, N, 8)) < 0.15),
    "censored": lambda rng: rng.normal(size=(2, N, 2)).clip(-0.5, 0.5),
    "many atoms": many_atoms,
    "rounded": lambda rng: rng.normal(size=(2, N)).round(2),
    "large counts": lambda rng: shifted(rng.geometric(1 / 300, N), rng),
    "logged counts": lambda rng: np.log1p(rng.poisson(500 ** rng.random((N, 2)), (2, N, 2))),
}


def kept(x, y, rows=slice(None)):
    return rows_without_copies(*(side.reshape(len(side), -1)[rows].astype(float) for side in (x, y)))


@pytest.mark.parametrize("family", FAMILIES)
def test_natural_repeats_stay_and_copies_go(family):
    x, y = FAMILIES[family](np.random.default_rng(0))
    rows, warnings = kept(x, y)
    assert (len(rows), warnings) == (N, [])
    rows, warnings = kept(x, y, np.tile(np.arange(N), 2))
    assert len(rows) == N and f"{N} of the {2 * N} rows are exact copies" in warnings[0]
    assert len(kept(x, y, np.r_[:N, : N // 2])[0]) == pytest.approx(N, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_the_crowded_head_of_a_heavy_tail_is_no_copy(seed):
    rng = np.random.default_rng(seed)
    assert len(kept(*shifted(rng.zipf(1.3, N), rng))[0]) == N


def test_zeros_keep_their_share_of_a_resampled_table():
    rng = np.random.default_rng(0)
    x, y = FAMILIES["zero together"](rng)
    drawn = rng.integers(N, size=2 * N)
    left = x[drawn][kept(x, y, drawn)[0]]
    assert (left == 0).mean() == pytest.approx(0.7, abs=0.04)
    assert len(np.unique(left[left > 0])) == (left > 0).sum()


def test_an_oversampled_class_is_copies():
    x, labels = np.random.default_rng(0).normal(size=(205, 16)), np.arange(205) >= 200
    assert len(kept(x, labels, np.r_[:200, np.arange(200, 205).repeat(40)])[0]) == 205


def test_resampled_coarse_columns_get_a_warning():
    rng = np.random.default_rng(0)
    x, y = (1.5 * rng.normal(size=(2, N, 3))).round()
    assert kept(x, y)[1] == kept(x, (x + 0.5 * y).round())[1] == []
    assert "If they are copies" in kept(x, y, rng.integers(N, size=2 * N))[1][0]
