import math

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from mi_ray import InputError, class_mi
from mi_ray.config.measures import CriticConfig
from mi_ray.mi.ceilings import class_ceiling_bits
from mi_ray.mi.paired import pair_bits, paired_mi, training_bits
from mi_ray.mi.pairs import ClassPairs, ViewPairs

QUICK = {"batch_size": 64, "steps": 60}


def noisy_code(rows, classes, flip, seed=0):
    """One-hot features that name a random class in a share `flip` of the rows, and their same-class MI."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    shown = np.where(rng.random(rows) < flip, rng.integers(classes, size=rows), labels)
    channel = (1 - flip) * np.eye(classes) + flip / classes
    truth = 2 * math.log2(classes) - entropy((channel.T @ channel).ravel(), base=2)
    return np.eye(classes)[shown], labels, truth


def test_ceilings_match_the_published_derivation():
    assert class_ceiling_bits(np.full(64, 9), 256) == pytest.approx(6.003, abs=1e-3)
    assert class_ceiling_bits(np.full(1000, 9), 512) == pytest.approx(9.287, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("flip", [0, 0.2, 0.6])
def test_a_noisy_code_reads_its_closed_form(flip):
    features, labels, truth = noisy_code(6000, 4, flip)
    estimate = class_mi(features, labels, **QUICK)
    assert estimate.mi_bits == pytest.approx(truth, abs=0.1) and estimate.saturated == (flip == 0)


@pytest.mark.slow
def test_shuffled_labels_read_zero():
    features, labels, _ = noisy_code(3000, 16, 0)
    assert abs(class_mi(features, np.random.default_rng(1).permutation(labels), **QUICK).mi_bits) < 0.1


@pytest.mark.slow
def test_noise_reads_zero_though_the_paper_s_training_average_does_not():
    rng = np.random.default_rng(0)
    estimate = class_mi(rng.normal(size=(1000, 256)), rng.integers(10, size=1000), batch_size=64, steps=120)
    assert abs(estimate.mi_bits) < 0.05 and estimate.details["critic_train_bits"] > 1


@pytest.mark.slow
def test_a_class_that_hides_in_a_direction_of_little_variance_is_found():
    rng = np.random.default_rng(0)
    labels, loud = rng.integers(2, size=3000), rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 40))
    features = loud + 0.05 * labels[:, None] * rng.normal(size=40) + 0.01 * rng.normal(size=loud.shape)
    assert class_mi(features, labels, **QUICK).mi_bits == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_classes_that_no_line_separates_are_found():
    features = np.random.default_rng(0).choice([-1.0, 1.0], size=(2000, 2))
    assert class_mi(features, features.prod(1), **QUICK).mi_bits == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_copied_rows_are_named():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(100, 4)), rng.integers(2, size=100)
    estimate = class_mi(np.tile(features, (2, 1)), np.tile(labels, 2), batch_size=16, steps=2)
    assert "100 rows are exact copies" in estimate.warnings[-1]


@pytest.mark.slow
def test_two_held_out_items_a_class_do_not_read_above_the_ceiling():
    labels = np.repeat(np.arange(16), 6)
    estimate = class_mi(np.eye(16)[labels], labels, **QUICK)
    assert estimate.mi_bits == pytest.approx(4, abs=0.06) and estimate.saturated


@pytest.mark.slow
def test_sorted_text_labels_with_rare_classes():
    labels = np.array(["common"] * 950 + ["rare"] * 50 + ["alone"])
    features = np.c_[(labels == "rare") * 1e-6 + 1e4, np.ones(len(labels))]
    estimate = class_mi(features, labels, **QUICK)
    assert estimate.mi_bits == pytest.approx(entropy([95, 5], base=2), abs=0.05)
    assert "'alone'" in estimate.warnings[-1]
    with pytest.raises(InputError, match="too small to pair"):
        class_mi(np.eye(9), range(9))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [60, 400])
def test_the_interval_covers_the_mean_over_new_test_sets(rows):
    torch.manual_seed(0)
    means, errors = [], []
    for seed in range(80):
        features, labels, _ = noisy_code(rows, 4, 0.3, seed)
        pairs = ClassPairs(torch.tensor(features).float(), labels)
        batches = [pairs.draw(32) for _ in range(max(16, rows // 8))]
        scores = torch.cat(
            [pair_bits(pairs.features[b] @ pairs.features[b].T / 0.6, b) for b in batches]
        ).numpy()
        means.append(scores.mean())
        errors.append(pairs.standard_error(torch.cat([b.view(2, -1) for b in batches], 1).numpy(), scores))
    assert np.mean(np.abs(means - np.mean(means)) < 1.96 * np.array(errors)) >= 0.9
    assert np.mean(errors) < 1.6 * np.std(means)


@pytest.mark.slow
def test_views_of_a_gaussian_read_their_closed_form():
    torch.manual_seed(0)
    splits = {
        s: ViewPairs(torch.randn(2000, 1, 3) * 0.8**0.5 + torch.randn(2000, 2, 3) * 0.2**0.5)
        for s in ("train", "val", "test")
    }
    estimate = paired_mi(splits, CriticConfig(batch_size=128, steps=150), seed=0)
    assert estimate.mi_bits == pytest.approx(-1.5 * math.log2(1 - 0.8**2), abs=0.2)


def test_the_critic_s_objective_equals_a_sum_over_all_positives():
    torch.manual_seed(0)
    pairs, network = ClassPairs(torch.randn(20, 5), np.arange(20) % 3), torch.nn.Linear(5, 4)
    rows = pairs.draw(16)  # of 20 rows, so many come twice
    pairs.draw = lambda _: rows
    unit, same = torch.nn.functional.normalize(network(pairs.features[rows])), rows[:, None] == rows
    log_chance = (unit @ unit.T / 0.1).masked_fill(same, -1e4).log_softmax(1)
    positive = (pairs.groups[rows][:, None] == pairs.groups[rows]) & ~same
    slow = ((~same).sum(1).log() + (log_chance * positive).sum(1) / positive.sum(1)).mean() / math.log(2)
    fast = training_bits(network, pairs, CriticConfig())
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(bits, network.weight) for bits in (fast, slow)))
