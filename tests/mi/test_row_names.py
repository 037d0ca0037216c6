import json

import numpy as np
import pandas as pd
import pytest

import mi_ray
from mi_ray.metrics import same_class
from mi_ray.mi.prepare import StudyDesign, prepare
from mi_ray.mi.row_names import without_row_names

N = 200
RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.standard_normal((N, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("index", np.arange(N)),
        ("Unnamed: 0", np.tile(np.arange(N // 2), 2)),
        ("n", np.arange(1.0, N + 1)),
        ("n", RNG.permutation(3 * N)[:N]),
        ("SampleID", RNG.choice(10**9, N, replace=False)),
        ("patient_id", np.arange(N) // 4),
        ("file", [f"{row}.png" for row in range(N)]),
    ],
)
def test_ids_are_left_out_with_a_warning(name, cells):
    table, warnings = without_row_names(NOISE.assign(**{name: cells}), "x")
    assert table.equals(NOISE) and f"{name!r} of x was left out" in warnings[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("reads", RNG.choice(10**9, N, replace=False)),
        ("reads", RNG.geometric(1 / 300, N)),
        ("dose", np.arange(N)),
        ("class_id", np.arange(N) % 20),
        ("time", np.linspace(0, 1, N)),
    ],
)
def test_measurements_and_classes_stay(name, cells):
    table, warnings = without_row_names(NOISE.assign(**{name: cells}), "x")
    assert (table.shape[1], warnings) == (3, [])


def test_a_sole_column_stays():
    assert without_row_names(np.arange(N), "x")[1] == []
    table, warnings = without_row_names(pd.Series(range(N), name="index"), "x")
    assert table.shape == (N, 1) and "was kept" in warnings[0]


def test_the_key_that_joins_two_arrays_goes_from_both():
    key = np.sort(np.random.default_rng(1).choice(10**9, N, replace=False))
    pairs = prepare(np.c_[key, NOISE.a], np.c_[NOISE.b, key], ("x", "y"), y_is_labels=False)
    assert np.array_equal(np.vstack([pairs.x.columns, pairs.y.columns]).T, NOISE)
    assert len(pairs.warnings) == 2


@pytest.mark.parametrize(("by_name", "width"), [(False, 2), (True, 3)])
def test_time_and_subjects_may_be_conditioned_on(by_name, width):
    given = pd.DataFrame({"index": range(N), "t": range(1, N + 1), "patient_id": np.arange(N) // 4})
    design = StudyDesign(given, is_given_by_name=by_name)
    assert len(prepare(NOISE.a, NOISE.b, ("x", "y"), y_is_labels=False, design=design).z.columns) == width


def test_two_numbered_tables_share_nothing_unless_the_numbers_are_asked_for(cli, tmp_path):
    for column in "ab":
        NOISE[[column]].reset_index().to_csv(tmp_path / f"{column}.csv", index=False)

    def report(key):
        sides = ["--x", f"{tmp_path}/a.csv{key}", "--y", f"{tmp_path}/b.csv{key}"]
        return json.loads(cli("estimate", *sides, "--estimator", "ksg", "--json")[1])

    whole = report("")
    assert abs(whole["mi_bits"]) < 0.15 and "'index'" in whole["warnings"][0]
    assert report(":index")["mi_bits"] > 4


def test_row_numbers_give_no_sorted_labels_away(monkeypatch):
    features, labels = np.c_[np.arange(N), NOISE], np.arange(N) // (N // 2)
    measured = mi_ray.measure(features, labels, settings={"measure.only": "knn"})
    assert measured["knn_accuracy"] < 0.75 and "row numbers" in measured["warnings"][0]

    def reader(matrix, *_):
        assert np.array_equal(matrix, NOISE)
        return mi_ray.MIEstimate(0.0, 0.0, 0.0, "lower_bound", 1.0, False, "reader")

    monkeypatch.setattr(same_class, "class_mi_of_items", reader)
    assert "row numbers" in mi_ray.class_mi(features, labels).warnings[0]


@pytest.mark.parametrize(
    "clock",
    [np.arange(300) * 0.01, np.linspace(1.7, -1.7, 300), pd.date_range("2020", periods=300)],
    ids=["seconds", "scaled", "dates"],
)
def test_a_clock_in_both_tables_goes_but_one_in_a_single_table_stays(clock):
    a, b, c = np.random.default_rng(0).normal(size=(3, 300))
    x, y = pd.DataFrame({"t": clock, "a": a}), pd.DataFrame({"b": b, "when": np.cumsum(c**2)})
    pairs = prepare(x, y, ("x", "y"), y_is_labels=False)
    assert len(pairs.x.columns) == len(pairs.y.columns) == 1
    assert ["'t' of x" in pairs.warnings[0], "'when' of y" in pairs.warnings[1]] == [True, True]
    for other in (y[["when"]], y.assign(when=c)):
        assert len(prepare(x, other, ("x", "y"), y_is_labels=False).x.columns) == 2


def test_a_column_that_both_tables_hold_is_named():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    trial = np.tile(np.arange(30), 10)
    (warning,) = prepare(np.c_[trial, a], np.c_[b, trial], ("x", "y"), y_is_labels=False).warnings
    assert "1 column(s) in common" in warning
    assert not prepare(np.c_[trial, a], np.c_[b, trial[::-1]], ("x", "y"), y_is_labels=False).warnings
