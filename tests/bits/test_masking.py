import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import bernoulli

from mi_ray import InputError, entropy_profile, mask_bits

# Columns that are on in 50, 100, 10 and 70% of the rows.
BITS = np.arange(10)[:, None] < np.array([5, 10, 1, 7])
matrices = arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12)))


def masked_columns(values):
    return set(np.flatnonzero((values == 0.5).all(axis=0)))


@given(matrices)
def test_entropy_is_scipys(bits):
    assert entropy_profile(bits) == pytest.approx(bernoulli(bits.mean(0)).entropy() / np.log(2))


@pytest.mark.parametrize(
    "form", [np.uint8, lambda b: 2.0 * b - 1, torch.tensor, pd.DataFrame, np.ndarray.tolist]
)
def test_every_form_of_bits_reads_alike(form):
    assert entropy_profile(form(BITS)) == pytest.approx([1, 0, 0.469, 0.881], abs=1e-3)


def test_thresholds(caplog):
    offsets = np.array([1, 10, 100, 1000])
    assert np.array_equal(entropy_profile(BITS + offsets, threshold=offsets + 0.5), entropy_profile(BITS))
    assert not caplog.text
    assert not entropy_profile(0.1 + 0.8 * BITS).any()
    assert "Set `threshold`" in caplog.text


def test_masks_follow_entropy_and_leave_the_rest():
    bottom = mask_bits(BITS, 0.5)
    assert masked_columns(bottom) == {1, 2}
    assert np.array_equal(bottom[:, [0, 3]], BITS[:, [0, 3]])
    assert masked_columns(mask_bits(BITS, 0.5, "top")) == {0, 3}
    assert masked_columns(mask_bits(BITS, 0.25, reference=BITS[:, ::-1])) == {2}
    assert not mask_bits(BITS, 1, fill=0).any()
    assert len(masked_columns(mask_bits(np.eye(100), 0.29))) == 29
    drawn = set().union(*(masked_columns(mask_bits(BITS, 0.25, "random", seed=seed)) for seed in range(30)))
    assert drawn == {0, 1, 2, 3}


@given(matrices, st.integers(0, 8), st.sampled_from(["bottom", "top", "random"]))
def test_masks_are_nested_and_equal_in_size(bits, eighths, strategy):
    smaller, larger = (masked_columns(mask_bits(bits, eighths / parts, strategy)) for parts in (16, 8))
    assert smaller <= larger
    assert len(larger) == eighths * bits.shape[1] // 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fraction": 25}, "from 0 to 1"),
        ({"strategy": "botom"}, "Did you mean 'bottom'"),
        ({"reference": BITS[:, :2]}, "2 columns"),
        ({"threshold": [0, 1]}, "2 values"),
        ({"threshold": np.nan}, "NaN"),
        ({"features": [[np.nan, 1]]}, "NaN"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        mask_bits(**{"features": BITS, "fraction": 0.25} | arguments)
