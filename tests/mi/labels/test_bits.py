"""The bounds, given probabilities: against slow sums over all pairs, and against closed forms."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from mi_ray import InputError
from mi_ray.mi.labels.bits import label_information, same_class_information
from mi_ray.mi.labels.reading import ClassChances


def chances(probabilities, labels, groups=None):
    shares = np.bincount(labels) / len(labels)
    ratios = torch.tensor(np.log(probabilities / shares)).float()
    return ClassChances(ratios, labels, groups, {"mlp": 1.0}, {"folds": 1})


def channel(rows, flip, rng, copies=1):
    """The true posterior of a code that names a random one of four classes in a share `flip` of the rows."""
    labels = rng.integers(4, size=rows)
    shown = np.where(rng.random(rows) < flip, rng.integers(4, size=rows), labels)
    table = (1 - flip) * np.eye(4) + flip / 4
    posterior = table[shown] * np.bincount(labels, minlength=4)
    groups = np.arange(rows).repeat(copies)
    read = chances(
        (posterior / posterior.sum(1, keepdims=True))[groups], labels[groups], groups if copies > 1 else None
    )
    return read, 2 - entropy(table[0], base=2), 4 - entropy((table.T @ table).ravel(), base=2)


@pytest.mark.parametrize("per_group", [1, 4])
def test_summed_probabilities_equal_a_sum_over_all_pairs(per_group):
    # Each anchor has 8 or 16 class mates outside its group, so the 16 partners take each equally often.
    labels = np.repeat([0, 1, 2], [8 + per_group, 16 + per_group, 8 + per_group])
    groups = np.arange(len(labels)) // per_group
    chance = softmax(np.random.default_rng(0).normal(size=(len(labels), 3)) + 2 * np.eye(3)[labels], axis=1)
    critic, terms = chance / (np.bincount(labels) / len(labels)) @ chance.T, []
    for row, scores in enumerate(critic):
        outside = groups != groups[row]
        mates = scores[outside & (labels == labels[row])]
        terms.append(np.log2(mates).mean() - np.log2(np.where(outside, scores, mates.mean()).mean()))
    estimate = same_class_information(chances(chance, labels, groups if per_group > 1 else None))
    assert estimate.mi_bits == pytest.approx(np.mean(terms), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[2] * 3000, [400, 40, 4, 2]])
def test_perfect_probabilities_read_the_labels_entropy_whatever_the_class_sizes(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    perfect = chances(np.eye(len(sizes), dtype=np.float32)[labels] + np.float32(1e-12), labels)
    for estimate in (label_information(perfect), same_class_information(perfect)):
        assert estimate.mi_bits == pytest.approx(entropy(sizes, base=2), abs=1e-4) and estimate.saturated


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "copies"), [(60, 1), (400, 1), (100, 5)])
def test_the_intervals_cover_the_truth(rows, copies):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        read, *truths = channel(rows, 0.3, rng, copies)
        estimates = label_information(read), same_class_information(read)
        found.append(
            [
                (one.mi_bits - truth, one.high_bits - one.mi_bits)
                for one, truth in zip(estimates, truths, strict=True)
            ]
        )
    error, reach = np.transpose(found, (2, 0, 1))
    assert (np.mean(np.abs(error) < reach, axis=0) >= 0.9).all()
    assert (reach.mean(0) < 1.4 * 1.96 * error.std(0)).all()


def test_classes_that_lie_within_one_group_each_cannot_be_paired():
    labels = np.arange(40) // 10
    with pytest.raises(InputError, match="too small to pair"):
        same_class_information(chances(np.full((40, 4), 0.25), labels, labels))
