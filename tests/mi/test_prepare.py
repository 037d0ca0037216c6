import numpy as np
import pandas as pd
import pytest

from mi_ray.errors import InputError
from mi_ray.mi.prepare import prepare


def prepared(x, y, labels=False):
    return prepare(x, y, ("x", "y"), y_is_labels=labels)


@pytest.mark.parametrize("kind", ["measurements", "pixels", "labels"])
def test_copies_of_rows_are_left_out(kind):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(100, 30)) if kind == "pixels" else rng.standard_normal(100)
    y = rng.integers(3, size=100) if kind == "labels" else rng.standard_normal(100)
    rows = rng.permutation(np.tile(np.arange(100), 3))
    pairs = prepared(x[rows], y[rows], labels=kind == "labels")
    assert len(pairs.x.symbols) == 100
    assert "200 of the 300 rows are exact copies" in pairs.warnings[0]


@pytest.mark.parametrize("kind", ["symbols", "bits", "rounded"])
def test_discrete_data_keeps_its_repeats(kind):
    rng = np.random.default_rng(0)
    x = {
        "symbols": rng.integers(200, size=1000),
        "bits": rng.integers(2, size=(1000, 10)),
        "rounded": rng.standard_normal(1000).round(2),
    }[kind]
    pairs = prepared(x, 2 * x)
    assert (len(pairs.x.symbols), pairs.warnings) == (1000, [])


def test_many_repeats_of_few_measurements_are_kept_with_a_warning():
    pairs = prepared(*np.tile(np.random.default_rng(0).standard_normal((2, 40)), 25))
    assert len(pairs.x.symbols) == 1000
    assert "only 40 distinct pairs" in pairs.warnings[0]


def test_labels_spelled_two_ways():
    pairs = prepared(np.arange(40), ["caf\u00e9", "cafe\u0301 ", "dog", "Dog"] * 10, labels=True)
    assert pairs.y.n_symbols == 3
    assert "'Dog' and 'dog' count as two classes" in pairs.warnings[0]


def test_a_column_of_file_names_is_left_out():
    x = pd.DataFrame({"file": [f"{i}.png" for i in range(30)], "size": np.arange(30.0)})
    pairs = prepared(x, np.arange(30) % 3)
    assert pairs.x.numbers().tolist() == x[["size"]].to_numpy().tolist()
    assert "'file'" in pairs.warnings[0]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.arange(5), np.arange(5), "5 rows, too few"),
        (np.arange(30), np.ones(30), "Every row of y is the same"),
        ([f"review {i}" for i in range(30)], np.arange(30), "hardly ever repeats"),
    ],
)
def test_data_that_cannot_be_measured_is_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        prepared(x, y)
