import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mi_ray.data.splits import stratified_split

SHARES = (0.7, 0.1, 0.2)


@given(st.lists(st.integers(0, 6), max_size=60), st.integers(0, 99))
def test_every_row_is_in_one_part_and_no_part_is_needlessly_empty(labels, seed):
    parts = stratified_split(np.array(labels), len(labels), SHARES, seed)
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert sum(len(part) > 0 for part in parts) == min(3, len(labels))


@given(st.lists(st.integers(20, 200), min_size=2, max_size=8), st.integers(0, 99))
def test_each_class_keeps_its_share(counts, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    for part, share in zip(stratified_split(labels, len(labels), SHARES, seed), SHARES, strict=True):
        assert abs(len(part) - share * len(labels)) <= 1
        assert np.abs(np.bincount(labels[part]) - share * np.array(counts)).max() < 3


@pytest.mark.parametrize("seed", range(10))
def test_a_rare_class_reaches_every_part_and_a_lone_member_trains(seed):
    labels = np.array(["common"] * 95 + ["rare"] * 5 + ["lone"])
    train, val, test = stratified_split(labels, len(labels), SHARES, seed)
    assert 100 in train
    assert all("rare" in labels[part] for part in (train, val, test))


def test_the_seed_decides_and_parts_are_not_in_class_order():
    labels = np.repeat([0, 1], 100)
    first, again, other = (stratified_split(labels, 200, SHARES, seed)[0] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert set(first) != set(other)
    assert set(labels[first[:20]]) == {0, 1}


def test_without_labels():
    assert [len(part) for part in stratified_split(None, 100, SHARES, 0)] == [70, 10, 20]


def test_at_least_seats_so_many_of_each_class_or_leaves_it_out():
    labels = np.repeat(["large", "small", "too small"], [100, 6, 5])
    parts = stratified_split(labels, len(labels), SHARES, 0, at_least=2)
    assert [list(labels[part]) for part in parts] == [["large"] * n + ["small"] * 2 for n in (70, 10, 20)]
    assert sorted(np.concatenate(parts)) == list(range(106))
