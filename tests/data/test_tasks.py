import numpy as np
import pandas as pd
import pytest

from mi_ray.data.tasks import read_groups, read_labels, read_split
from mi_ray.errors import InputError

RNG = np.random.default_rng(0)
AGES = RNG.integers(20, 80, 200)


@pytest.mark.parametrize(
    ("values", "numbers", "names"),
    [
        (["b", "", "a", None, "-1", "none"], [1, -1, 0, -1, -1, 2], ["a", "b", "none"]),
        ([10, -1, 2], [1, -1, 0], ["2", "10"]),
        (np.array([10, np.nan, 2], np.float16), [1, -1, 0], ["2", "10"]),
        (["10.0", "n/a", "2", "−1", "-1.0"], [1, -1, 0, -1, -1], ["2", "10"]),
        ([1, -1, np.nan], [1, 0, -1], ["-1", "1"]),
        ([0, 1, -100], [0, 1, -1], ["0", "1"]),
        ([-2, -1, 0], [0, 1, 2], ["-2", "-1", "0"]),
        (["1.1", "1.10", "1.1"], [0, 1, 0], ["1.1", "1.10"]),
        ([True, False], [1, 0], ["False", "True"]),
        ([[0, 1], [-1, -1], [1, 0]], [1, -1, 0], ["0", "1"]),
        (["pet|dog", "pet|cat", "pet"], [2, 1, 0], ["pet", "pet|cat", "pet|dog"]),
    ],
)
def test_classes(values, numbers, names):
    labels = read_labels(values)
    assert (labels.kind, labels.numbers.tolist(), labels.names) == ("class", numbers, names)


def test_a_measurement_keeps_minus_one_only_on_a_scale_that_goes_below_zero():
    weights = np.linspace(0.5, 30, 40)
    np.testing.assert_equal(read_labels([*weights, -1]).numbers, [*weights, np.nan])
    np.testing.assert_equal(read_labels([*weights, -1, -3.5]).numbers, [*weights, -1, -3.5])
    assert read_labels([*weights, -3.5, *[-1] * 20]).labelled.sum() == 41
    commas = [f"{weight:.2f}".replace(".", ",") for weight in weights]
    np.testing.assert_allclose(read_labels([*commas, ""]).numbers, [*weights, np.nan], atol=0.006)


@pytest.mark.parametrize(("name", "kind"), [("age", "measurement"), ("label", "class"), ("x", "class")])
def test_doubtful_whole_numbers_name_the_key_that_settles_them(name, kind):
    labels = read_labels(AGES, name)
    assert labels.kind == kind and "data.label_kind" in labels.notes[0]
    for settled in ("class", "measurement"):
        labels = read_labels(AGES, name, settled)
        assert labels.kind == settled and not labels.notes
    assert not read_labels(np.arange(500) % 100).notes


@pytest.mark.parametrize(
    "values",
    [
        [[1, 1, 0], [0, 1, 0], [-1, -1, -1], [0, 1, 1], [0, 0, 1]],
        pd.DataFrame({"a": ["yes", "no", "", "no", "no"], "b": [1, 1, 1, 1, 0], "c": [0, 0, 0, 1, 1]}),
        ["a|b", "b", "", "b | c", "c"],
        [["a", "b"], ["b"], None, ["c", "b"], ["c"]],
        pd.Series([np.array([0, 1]), np.array([1]), None, np.array([1, 2]), np.array([2])]),
    ],
)
def test_several_yes_no_labels(values):
    labels = read_labels(values)
    assert labels.kind == "multi" and labels.numbers.dtype == np.int8
    assert labels.numbers.tolist() == [[1, 1, 0], [0, 1, 0], [-1, -1, -1], [0, 1, 1], [0, 0, 1]]


def test_groups_and_splits():
    assert read_groups(["7", "7.0", "007", "", ""]).tolist() in ([0, 0, 1, 2, 3], [1, 1, 0, 2, 3])
    assert read_groups(np.array([2**60, 2**60 + 1])).tolist() == [0, 1]
    assert read_split(["Train", "dev", "test"]).tolist() == ["train", "val", "test"]
    with pytest.raises(InputError, match="'holdout'"):
        read_split(["train", "holdout"])
    with pytest.raises(InputError, match="'>89'"):
        read_labels([*map(str, AGES), ">89"], "age")
    with pytest.raises(InputError, match="'tall'"):
        read_labels(["1", "tall"], "height", "measurement")
