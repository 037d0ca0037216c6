"""Groups, ordered rows and conditioning, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, signal, special, stats

from mi_ray import InputError, estimate_mi
from mi_ray.mi import named
from mi_ray.mi.auto import search
from mi_ray.mi.design import unflagged_order_warnings
from mi_ray.mi.labels import members, reading
from mi_ray.mi.prepare import StudyDesign, prepare
from mi_ray.mi.series import blocks_of

RHO = 0.8
BITS = -np.log2(1 - RHO**2) / 2


@pytest.fixture(autouse=True)
def cheap_critics(monkeypatch):
    """The networks take nearly all the time, and benchmarks/estimate_designs.py runs them."""
    monkeypatch.setattr(search, "CANDIDATES", [each for each in search.CANDIDATES if not each.is_costly])
    monkeypatch.setattr(members, "_non_linear", lambda fold, task: {})
    monkeypatch.setattr(reading, "ENOUGH_TEST", 100)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def related(rng, n, rho=RHO):
    x, noise = rng.standard_normal((2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def series(rng, shape, memory):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(shape), axis=0)


def test_columns_that_identify_subjects_add_nothing(rng):
    groups = rng.integers(60, size=1500)
    x, y = (
        np.column_stack([side, rng.standard_normal((60, 6))[groups] + 0.1 * rng.standard_normal((1500, 6))])
        for side in related(rng, 1500)
    )
    result = estimate_mi(x, y, groups=np.char.add("P", groups.astype(str)))
    assert result.mi_bits == pytest.approx(BITS, abs=0.12)
    assert (result.kind, result.details["groups"]) == ("lower_bound", 60) and result.p_value < 0.01


def test_more_rows_of_the_same_subjects_do_not_narrow_the_interval(rng):
    x, y = related(rng, 150)
    groups = np.arange(1200) // 8
    result = estimate_mi(x[groups] + 0.01 * rng.standard_normal(1200), y[groups], groups=groups)
    error = RHO / np.log(2) / np.sqrt(150)  # of the mean log ratio of a Gaussian pair
    assert 0.8 < (result.high_bits - result.low_bits) / (2 * 1.96 * error) < 2


def test_unrelated_slow_series_read_zero_when_ordered(rng):
    x, y = series(rng, (2000, 3), 0.999), series(rng, (2000, 3), 0.999)
    result = estimate_mi(x, y, ordered=True)
    assert result.mi_bits == pytest.approx(0, abs=0.05) and result.p_value > 0.05


def test_related_series_keep_their_bits(rng):
    x, noise = series(rng, (3000, 2), 0.7).T
    result = estimate_mi(x, RHO * x + 0.6 * noise, ordered=True)
    assert result.mi_bits == pytest.approx(BITS, abs=0.12) and result.p_value < 0.01


def test_gaps_outlast_what_both_series_remember(rng):
    pairs = prepare(*series(rng, (5000, 2), 0.9).T, ("x", "y"), y_is_labels=False)
    blocks = blocks_of(pairs.x, pairs.y)
    rows = np.flatnonzero(blocks.is_kept)
    nearest = np.diff(rows)[np.diff(blocks.numbers[rows]) > 0].min()
    assert 0.9**nearest < 0.25 and blocks.is_kept.mean() > 0.6


@pytest.mark.parametrize(
    "kind", ["slow", "noisy", "trending", "subjects", "by label", "by hidden class", "by x", "one side"]
)
def test_only_drift_on_both_sides_names_ordered(rng, kind):
    noise, slow = rng.standard_normal((2, 1000, 2)), series(rng, (1000, 4), 0.995).T.reshape(2, 2, -1)
    classes, ascending = np.arange(1000) // 200, np.sort(rng.standard_normal(1000))
    slow, means = slow.transpose(0, 2, 1), 4 * rng.standard_normal((2, 100, 2))
    x, y = {
        "slow": slow,
        "noisy": slow + 0.4 * noise,
        "trending": (noise + 0.3).cumsum(axis=1),
        "subjects": means[:, np.arange(1000) // 10] + noise,
        "by label": (means[0, classes] + noise[0], classes),
        "by hidden class": means[:, classes] + noise,
        "by x": (ascending, np.sin(3 * ascending) + 0.1 * noise[0, :, 0]),
        "one side": (slow[0], noise[0]),
    }[kind]
    warnings = unflagged_order_warnings(prepare(x, y, ("x", "y"), y_is_labels=kind == "by label"))
    assert ["ordered" in warning for warning in warnings] == [True] * (not kind.startswith(("by", "one")))


@pytest.mark.parametrize("rho", [0, RHO])
@pytest.mark.parametrize("kind", ["common cause", "sites", "small strata"])
def test_what_z_adds_to_both_sides_is_left_out(rng, kind, rho):
    x, y = related(rng, 1500, rho)
    z = {"common cause": rng.standard_normal(1500), "sites": np.arange(1500) % 4}.get(
        kind, np.arange(1500) // 10
    )
    shift = 3 * np.sin(2 * z) if kind == "common cause" else 10 * rng.standard_normal(500)[z]
    result = estimate_mi(x + shift, y + shift, given=z)
    assert result.mi_bits == pytest.approx(BITS * (rho > 0), abs=0.12)
    assert (result.p_value < 0.01) == (rho > 0)
    assert result.kind == ("lower_bound" if kind == "sites" else "plug_in")
    assert any("approximate" in warning for warning in result.warnings) == (kind == "common cause")


def test_a_common_effect_makes_independent_variables_share_bits(rng):
    x, y, noise = rng.standard_normal((3, 1500))
    assert estimate_mi(x, y, given=x + y + noise / 2).mi_bits == pytest.approx(BITS, abs=0.12)
    assert estimate_mi(x > 0, y > 0, given=(x > 0) ^ (y > 0)).mi_bits == pytest.approx(1, abs=0.03)


def test_a_dependence_whose_sign_follows_z_is_found(rng):
    (x, y), z = related(rng, 1500), np.arange(1500) % 2
    assert estimate_mi(x, y * (2 * z - 1), given=z).mi_bits == pytest.approx(BITS, abs=0.12)


def test_time_as_z_takes_out_many_seasons(rng):
    (x, y), time = related(rng, 1000), np.arange(1000)
    result = estimate_mi(np.sin(time / 8) + x / 2, np.sin(time / 8) + y / 2, given=time, ordered=True)
    assert result.mi_bits == pytest.approx(BITS, abs=0.12)


def test_rows_without_a_group_are_named_in_the_result(rng):
    groups = np.where(np.arange(100) < 7, np.nan, np.arange(100) // 5)
    pairs = prepare(*related(rng, 100), ("x", "y"), y_is_labels=False, design=StudyDesign(groups=groups))
    assert "7 rows without a value" in pairs.warnings[0]


def test_nothing_is_left_where_z_determines_a_side(rng):
    x, y = related(rng, 300)
    result = estimate_mi(x, y, given=2 * x)
    assert (result.mi_bits, result.p_value) == (0, 1) and "determines" in result.warnings[0]


@pytest.mark.parametrize("is_discrete", [True, False])
def test_labels_beyond_a_baseline(rng, is_discrete):
    z, new = (
        rng.choice([-1.0, 1.0], 3000) if is_discrete else rng.standard_normal(3000),
        rng.normal(size=3000),
    )
    labels = rng.random(3000) < special.expit(2 * z + 3 * new)
    grid = np.linspace(-8, 8, 801)
    chances = special.expit(2 * z[:, None] + 3 * grid)

    def over_new(values):
        return integrate.trapezoid(values * stats.norm.pdf(grid), grid)

    def entropy(chance):
        return stats.entropy([chance, 1 - chance], base=2)

    truth = (entropy(over_new(chances)) - over_new(entropy(chances))).mean()
    result = estimate_mi(np.column_stack([z + 0.1 * rng.normal(size=3000), new]), labels=labels, given=z)
    assert result.mi_bits == pytest.approx(truth, abs=0.1) and result.p_value < 0.01
    assert result.kind == ("lower_bound" if is_discrete else "plug_in")


def test_the_label_reader_cannot_learn_subjects_by_heart(rng):
    groups = np.arange(1000) // 10
    x = rng.standard_normal((100, 64))[groups] + 0.1 * rng.standard_normal((1000, 64))
    labels = rng.integers(2, size=100)[groups]
    assert estimate_mi(x, labels=labels).mi_bits > 0.5
    result = estimate_mi(x, labels=labels, groups=groups)
    assert result.mi_bits == pytest.approx(0, abs=0.05) and result.p_value > 0.05


def test_a_named_bound_holds_subjects_out(rng, monkeypatch):
    monkeypatch.setattr(named, "_STEPS", 60)
    groups = np.arange(600) // 15
    x, y = rng.standard_normal((2, 40, 8))[:, groups] + 0.05 * rng.standard_normal((2, 600, 8))
    assert estimate_mi(x, y, estimator="infonce").low_bits > 1
    result = estimate_mi(x, y, estimator="infonce", groups=groups)
    assert result.low_bits <= 0 and result.mi_bits < 0.1 and result.p_value > 0.05


def test_the_gaussian_estimator_gives_the_partial_correlation_within_sites(rng):
    (x, y), site = related(rng, 1000), np.arange(1000) % 3
    shift = np.array([0, 9, -4])[site]
    within = pd.DataFrame({"x": x, "y": y}).groupby(site).transform(lambda column: column - column.mean())
    result = estimate_mi(x + shift, y + shift, given=site, estimator="gaussian")
    assert result.mi_bits == pytest.approx(-np.log2(1 - within.x.corr(within.y) ** 2) / 2, abs=0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(100) // 20}, "5 groups, too few"),
        ({"groups": np.arange(50)}, "100 rows but groups has 50"),
        ({"groups": "subject"}, "not a name"),
        ({"given": np.arange(50)}, "100 rows but given has 50"),
        ({"given": np.full(100, np.nan)}, "given has NaN"),
        ({"ordered": np.arange(100)}, "True or False"),
        ({"ordered": True, "estimator": "ksg"}, "holds no rows out"),
        ({"given": np.arange(100) % 2, "estimator": "infonce"}, "cannot condition"),
    ],
)
def test_bad_designs_are_refused(rng, options, message):
    with pytest.raises(InputError, match=message):
        estimate_mi(*related(rng, 100), **options)
