import numpy as np
import pytest

from mi_ray.data.splits import FRACTIONS, complete_splits, cut_groups, split_rows, stratified_split

RNG = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(60), RNG.integers(1, 30, 60))
N = len(GROUPS)
TASKS = {
    "class": RNG.integers(3, size=60)[GROUPS],
    "measurement": RNG.normal(size=N),
    "multi": (RNG.random((N, 4)) < 0.3).astype(np.int8),
}


def test_without_groups_or_gaps_it_is_the_stratified_split():
    expected = stratified_split(TASKS["class"], N, FRACTIONS, 3)
    np.testing.assert_equal(split_rows([TASKS["class"]], N, FRACTIONS, 3), expected)


@pytest.mark.parametrize("kind", TASKS)
def test_groups_stay_whole_and_shares_hold(kind):
    parts = split_rows([TASKS[kind]], N, FRACTIONS, 0, GROUPS)
    assert sorted(np.concatenate(parts)) == list(range(N))
    assert sum(len(set(GROUPS[rows])) for rows in parts) == 60
    assert [len(rows) / N for rows in parts] == pytest.approx(FRACTIONS, abs=0.05)
    assert kind != "class" or all(len(set(TASKS[kind][rows])) == 3 for rows in parts)


def test_unlabelled_rows_train_and_a_few_labels_reach_every_part():
    labels = np.where(np.arange(1000) < 10, np.arange(1000) % 2, -1)
    parts = split_rows([labels], 1000, FRACTIONS, 0)
    assert [len(rows) for rows in parts] == [997, 1, 2] and min(labels[np.concatenate(parts[1:])]) >= 0


def test_validation_is_cut_from_training_groups_and_a_cut_group_is_named():
    splits, _ = complete_splits(np.where(GROUPS < 45, "train", "test"), [TASKS["class"]], 0, GROUPS)
    assert set(GROUPS[splits["test"]]) == set(range(45, 60)) and not cut_groups(GROUPS, splits)
    splits, _ = complete_splits(np.where(np.arange(N) % 4, "train", "test"), [], 0, GROUPS)
    assert "cuts" in cut_groups(GROUPS, splits)[0]


@pytest.mark.parametrize("seed", range(5))
def test_groups_that_share_an_image_move_together_but_a_blank_in_each_joins_none(seed):
    groups, given = np.arange(200) // 5, np.full(200, "train")
    originals = np.where(np.arange(200) % 10 == 5, np.arange(200) - 1, np.arange(200))
    splits, _ = complete_splits(given, [], seed, groups, originals)
    assert not cut_groups(groups // 2, splits)
    splits, _ = complete_splits(given, [], seed, groups, np.arange(200) * (np.arange(200) % 5 > 0))
    assert [len(rows) for rows in splits.values()] == [140, 20, 40]
