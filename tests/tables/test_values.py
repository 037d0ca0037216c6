import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mi_ray.errors import InputError
from mi_ray.tables.values import as_columns, as_labels, as_matrix, check_same_rows

VALUES = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]


@pytest.mark.parametrize(
    "values",
    [
        VALUES,
        np.array(VALUES, np.float16),
        np.array(VALUES, np.uint8).reshape(3, 2, 1),
        torch.tensor(VALUES, dtype=torch.bfloat16, requires_grad=True),
        list(torch.tensor(VALUES)),
        pd.DataFrame(VALUES).astype("Int64"),
        pd.DataFrame(VALUES).astype(str),
    ],
)
def test_every_container_gives_the_same_matrix(values):
    matrix = as_matrix(values, "x")
    assert matrix.dtype == np.float64
    assert matrix.tolist() == VALUES


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, np.nan, 2, np.inf], "NaN, infinity or empty cells in rows 1, 3"),
        (pd.DataFrame({"a": ["u", " ", "v"]}), "empty cells in row 1"),
        (np.ma.masked_equal([1, 2, 3], 3), "in row 2"),
        (pd.DataFrame({"a": [*map(str, range(20)), "oops"]}), "'oops' in row 20"),
        (pd.DataFrame({"kind": ["u", "v"]}), "text in column 'kind'"),
        ([[1, 2], [3]], "differ in length"),
        ([], "empty"),
        ("x.npy", "not a str"),
        (np.array([1j, 2]), "complex"),
    ],
)
def test_bad_values_are_refused_with_their_place(values, message):
    with pytest.raises(InputError, match=message):
        as_matrix(values, "x")


def test_text_columns_become_class_numbers():
    matrix, text = as_columns(pd.DataFrame({"a": [0.5, 1, 2], "b": ["dog", "cat ", "cat"]}), "x")
    assert (matrix.tolist(), text) == ([[0.5, 1], [1, 0], [2, 0]], {1: "b"})


@given(st.lists(st.integers(-3, 12), min_size=1) | st.lists(st.sampled_from(["a", "É", "=1"]), min_size=1))
def test_labels_can_be_rebuilt_from_codes_and_names(labels):
    codes, names = as_labels(labels, "labels")
    assert [names[code] for code in codes] == [str(label) for label in labels]
    assert len(names) == len(set(labels))


def test_one_hot_and_float_labels():
    assert as_labels(np.eye(3)[[2, 0, 1]], "labels")[0].tolist() == [2, 0, 1]
    assert as_labels(np.array([2, 1], np.float16), "labels")[1] == ["1", "2"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", np.nan], "no label in row 1"),
        (np.ones((3, 2)), "2 columns"),
        (np.linspace(0, 1, 50), "measurements"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        as_labels(labels, "labels")


def test_unequal_counts_are_named():
    with pytest.raises(InputError, match=r"a\.npy has 3 rows but b\.npy has 2"):
        check_same_rows([1, 2, 3], [1, 2], "a.npy", "b.npy")
