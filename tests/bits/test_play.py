from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mi_ray import class_mi
from mi_ray.bits.evaluation import class_mi_columns, masking_rows
from mi_ray.bits.masking import bit_entropies
from mi_ray.bits.play import Encoded, draw_groups, play
from mi_ray.bits.theory import codeword_win_probability, win_probability
from mi_ray.bits.training import new_game
from mi_ray.config.bit_trial import BitTrial

# Picks a candidate whose own code is nearest to the message.
PERFECT = SimpleNamespace(
    eval=lambda: None, distinguisher=lambda messages, codes: -(codes - messages[:, None]).abs().sum(2)
)


def coded(frequencies, count, seed=0):
    codes = np.random.default_rng(seed).random((count, len(frequencies))) < frequencies
    return Encoded(codes, torch.tensor(codes).float())


def test_groups_hold_distinct_images_and_use_all_before_any_twice():
    groups = draw_groups(12, 4, 30, np.random.default_rng(0))
    assert groups.shape == (8, 4)
    assert sorted(groups[:3].ravel()) == sorted(groups[3:6].ravel()) == list(range(12))


def test_a_perfect_distinguisher_meets_the_theory_under_every_mask():
    encoded = coded([0.5, 0.0, 0.1, 0.3], 9000)
    config = BitTrial(code_length=4, k=3, mask={"games": 9000, "fractions": [0.1, 1]})
    rows = masking_rows(PERFECT, encoded, bit_entropies(encoded.codes), config, lambda share: None)
    assert all(row["accuracy"] == row["accuracy_ceiling"] for row in rows)
    found = {(row["strategy"], row["mask_fraction"]): row["accuracy"] for row in rows}
    without = [win_probability(np.delete([0.5, 0.0, 0.1, 0.3], bit), 3) for bit in range(4)]
    assert found["none", 0] == pytest.approx(without[1], abs=0.015)
    assert found["none", 0] == pytest.approx(rows[0]["codeword_ceiling"], abs=0.015)
    assert found["bottom", 0.25] == found["top", 0.1] == found["none", 0]  # the very same games
    assert found["top", 0.25] == pytest.approx(without[0], abs=0.015)
    assert found["random", 0.25] == pytest.approx(np.mean(without), abs=0.015)
    assert found["random", 1] == pytest.approx(1 / 3)


def test_play_equals_one_game_at_a_time():
    game = new_game(BitTrial(code_length=6), 16, torch.device("cpu")).eval()
    codes, hidden = coded([0.5] * 6, 40).codes, np.arange(6) < 2
    embeddings = torch.randn(40, 128, generator=torch.Generator().manual_seed(0)) / 10
    groups, wins = draw_groups(40, 20, 60, np.random.default_rng(0)), []
    for group in groups:
        for target in group:
            message = torch.tensor([0.5, 0.5, *codes[target, 2:].tolist()])
            wins.append(group[game.distinguisher(message[None], embeddings[group][None]).argmax()] == target)
    score = play(game, Encoded(codes, embeddings), groups, hidden)
    assert score.accuracy == np.mean(wins) <= score.ceiling


@pytest.mark.parametrize("games", [100, 600])
def test_the_interval_covers_the_truth_even_if_images_are_used_again(games):
    frequencies, covered = [0.5, 0.2, 0.1], 0
    truth = codeword_win_probability(np.packbits(coded(frequencies, 50_000).codes, axis=1), 4)
    for seed in range(150):
        groups = draw_groups(100, 4, games, np.random.default_rng(seed))
        score = play(PERFECT, coded(frequencies, 100, seed), groups)
        covered += score.low <= truth <= score.high
        assert score.high - score.low < 0.25
    assert covered >= 0.92 * 150


@pytest.mark.slow
def test_class_mi_goes_with_the_bit_that_holds_the_class():
    labels = np.arange(600) % 2
    codes = np.column_stack([coded([0.02, 0.1, 0.2], 600).codes, labels == 1])
    config = BitTrial(code_length=4, critic={"batch_size": 32, "steps": 60})
    bottom, top = (
        class_mi_columns(codes, labels, bit_entropies(codes), strategy, config)[0]["mi_class_bits"]
        for strategy in ("bottom", "top")
    )
    assert bottom == pytest.approx(1, abs=0.15)
    assert top < 0.1


@pytest.mark.slow
def test_images_that_share_a_codeword_are_not_called_copies():
    labels = np.arange(400) % 2
    codes = np.random.default_rng(0).random((400, 32)) < 0.5
    codes[200:] = codes[:200]
    config = BitTrial(code_length=32, critic={"steps": 1, "batch_size": 8})
    assert any("copies" in warning for warning in class_mi(codes, labels, batch_size=8, steps=1).warnings)
    assert not any("copies" in note for note in class_mi_columns(codes, labels, None, "none", config)[1])
