from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from mi_ray import InputError, estimate_mi
from mi_ray.mi.auto import contrastive, density, search
from mi_ray.mi.auto.critic import separable
from mi_ray.mi.auto.proposals import Proposal


@pytest.fixture
def no_networks(monkeypatch):
    """For tests of other things: the networks take nearly all the time."""
    monkeypatch.setattr(search, "CANDIDATES", [each for each in search.CANDIDATES if not each.is_costly])


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    """Full training is tested in auto/test_critics.py."""
    for module in (contrastive, density):
        monkeypatch.setattr(module, "_SCHEDULE", replace(module._SCHEDULE, steps=72))


def gaussians(n, d, bits, seed=0):
    x, noise = np.random.default_rng(seed).standard_normal((2, n, d))
    return x, x + noise / np.sqrt(4 ** (bits / d) - 1)


def test_a_mixed_table_with_heavy_tails_and_irrelevant_columns():
    rng = np.random.default_rng(0)
    (u, v), kind = gaussians(2000, 1, 1), rng.integers(4, size=2000)
    x = pd.DataFrame(rng.standard_t(1, (2000, 10))).assign(u=np.exp(3 * u), kind=np.array(list("abcd"))[kind])
    result = estimate_mi(x, np.column_stack([v, np.array([2, 0, 3, 1])[kind]]))
    assert result.mi_bits == pytest.approx(3, abs=0.2)
    assert result.low_bits < result.mi_bits < result.high_bits < result.ceiling_bits
    assert (result.kind, result.saturated, result.warnings) == ("lower_bound", False, [])


def test_a_new_candidate_is_one_line_in_the_table(no_networks):
    x = np.random.default_rng(0).uniform(size=(1000, 1))
    parity = np.floor(300 * x[:, 0]).astype(int) % 2  # one bit, in stripes too fine for the others

    def propose(evidence):
        logs = np.log([[1.999, 0.001], [0.001, 1.999]])
        critic = separable(lambda rows: logs[parity[rows]], lambda rows: np.eye(2)[parity[rows]])
        yield Proposal("stripes", lambda fold: critic)

    search.CANDIDATES.append(search.CriticCandidate(propose))
    result = estimate_mi(x, parity)
    assert list(result.details["critics"]) == ["stripes"]
    assert result.mi_bits == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_same_numbers_whatever_the_callers_torch_state_which_is_left_alone():
    x, y = gaussians(120, 1, 2)
    first = estimate_mi(x, y**2)
    torch.manual_seed(5)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.inference_mode(), torch.autocast("cpu"):
        assert estimate_mi(x, y**2) == first
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert torch.tensor(1e-30) * 1e-10 > 0


def test_independent_wide_data_reads_zero_even_with_copied_rows():
    x, y = np.random.default_rng(0).standard_normal((2, 150, 400))
    result = estimate_mi(np.tile(x, (3, 1)), np.tile(y, (3, 1)))
    assert abs(result.mi_bits) < 0.05 and result.low_bits <= 0
    assert any("few for 800 columns" in warning for warning in result.warnings)


@pytest.mark.slow
def test_units_offsets_and_idle_columns_change_nothing(no_networks):
    x, y = gaussians(1000, 3, 3)
    clean = estimate_mi(x, y).mi_bits
    assert clean == pytest.approx(3, abs=0.25)
    padded = np.column_stack([x, x[:, 0], np.full(1000, 7.0)])
    for other_x, other_y in ((1e8 * x, 1e-6 * y), (x + 1e7, y), (padded, y), (np.hstack([x, 2 * x]), y)):
        assert estimate_mi(other_x, other_y).mi_bits == pytest.approx(clean, abs=0.02)


@pytest.mark.slow
def test_low_bits_rarely_passes_the_truth(no_networks):
    results = [estimate_mi(*gaussians(100, 1, 1, seed), seed=seed) for seed in range(40)]
    assert sum(result.low_bits > 1 for result in results) <= 2
    assert np.mean([result.mi_bits for result in results]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("change", [np.positive, np.exp])
def test_a_function_of_x_is_saturated(no_networks, change):
    x = gaussians(400, 2, 1)[0]
    result = estimate_mi(x, change(x))
    assert result.saturated and result.warnings
    assert result.ceiling_bits - 1 < result.mi_bits <= result.ceiling_bits + 1e-9


@pytest.mark.slow
def test_sorted_unbalanced_text_labels_read_their_real_entropy():
    labels = np.array(["healthy"] * 380 + ["ill"] * 20 + ["odd"])
    x = np.random.default_rng(0).standard_normal((401, 4)) + 8 * (labels == "ill")[:, None]
    result, entropy = estimate_mi(x, labels=labels), stats.entropy([380, 20, 1], base=2)
    assert result.details["label_entropy_bits"] == result.ceiling_bits == pytest.approx(entropy)
    assert result.mi_bits == pytest.approx(stats.entropy([381, 20], base=2), abs=0.04)
    assert result.details["accuracy"] > 0.99
    assert result.details["balanced_accuracy"] == pytest.approx(2 / 3)
    assert any("fewer than 5 rows (1 of 3)" in warning for warning in result.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [10, 200])
def test_random_labels_on_noise_read_zero(classes):
    rng = np.random.default_rng(0)
    result = estimate_mi(rng.standard_normal((500, 64)), labels=rng.integers(classes, size=500))
    assert abs(result.mi_bits) < 0.05


def test_a_negative_estimate_is_kept_and_explained():
    x, y = np.random.default_rng(0).standard_normal((2, 200, 5))
    result = estimate_mi(x, y, estimator="nwj", critic="inner")
    assert result.mi_bits < 0
    assert any("negative" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "infonse"}, "Did you mean 'infonce'"),
        ({"estimator": "nwj", "critic": "joined"}, "Did you mean 'joint'"),
        ({"critic": "joint"}, "takes no critic"),
        ({"labels": [0, 1] * 15}, "either y or labels"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        estimate_mi(*gaussians(30, 1, 1), **options)
