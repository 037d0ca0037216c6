"""One set of images under every mask: accuracy on the same games, and the code's same-class MI."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mi_ray.bits.game import Game
from mi_ray.bits.masking import STRATEGIES, bit_entropies, masked_count, masking_turns
from mi_ray.bits.play import Encoded, Score, draw_groups, play
from mi_ray.bits.theory import codeword_win_probability, win_probability
from mi_ray.config.bit_trial import QUARTER, BitTrial
from mi_ray.config.measures import CriticConfig
from mi_ray.metrics.information import mi_label, mi_label_linear
from mi_ray.metrics.same_class import class_mi_of_task, features_of_items, small_class_warnings
from mi_ray.mi.result import estimate_columns
from mi_ray.runtime import own_torch_state
from mi_ray.tables.values import as_labels, as_matrix

# Streams of random numbers. They depend on the seed alone, so a seed's trials meet the same images.
MASKING_GAMES, SEPARATE_GAMES, RANDOM_MASKS = range(3)


def _groups(encoded: Encoded, config: BitTrial, stream: int) -> np.ndarray:
    rng = np.random.default_rng([config.seed, stream])
    return draw_groups(len(encoded.codes), config.k, config.mask.games, rng)


def separate_accuracy(game: Game, encoded: Encoded, config: BitTrial) -> float:
    """Unmasked, on games of its own, so that its luck is not that of the masking games."""
    return play(game, encoded, _groups(encoded, config, SEPARATE_GAMES)).accuracy


def masking_rows(
    game: Game, encoded: Encoded, entropies: np.ndarray, config: BitTrial, progress: Callable[[float], None]
) -> list[dict[str, Any]]:
    """The unmasked row, then one for each strategy and fraction. `entropies` ranks the bits."""
    groups, bits = _groups(encoded, config, MASKING_GAMES), config.code_length
    unmasked = play(game, encoded, groups)

    def row(strategy: str, fraction: float, score: Score) -> dict[str, Any]:
        return {
            "strategy": strategy,
            "mask_fraction": fraction,
            "n_masked": masked_count(fraction, bits),
            "accuracy": score.accuracy,
            "accuracy_low": float(score.low),
            "accuracy_high": float(score.high),
            "accuracy_change": score.accuracy - unmasked.accuracy,
            "accuracy_ceiling": score.ceiling,
            "n_images": len(encoded.codes),
            "n_games": groups.size,
        }

    of_the_code = {
        "codeword_ceiling": codeword_win_probability(np.packbits(encoded.codes, axis=1), config.k),
        "independent_ceiling": win_probability(encoded.codes.mean(axis=0), config.k),
        "mean_entropy_bits": float(bit_entropies(encoded.codes).mean()),
    }
    rows = [row("none", 0.0, unmasked) | of_the_code]
    scores: dict[tuple[str, int], Score] = {("any", 0): unmasked}
    for strategy in STRATEGIES:
        # Each group has its own random mask: the mean over masks, for the price of one.
        turns = masking_turns(
            entropies, strategy, np.random.default_rng([config.seed, RANDOM_MASKS]), len(groups)
        )
        for fraction in config.mask.fractions:
            count = masked_count(fraction, bits)
            key = ("any" if count in (0, bits) else strategy, count)
            if key not in scores:
                scores[key] = play(game, encoded, groups, turns < count, config.mask.fill)
            rows.append(row(strategy, fraction, scores[key]))
            progress(len(rows) / (1 + len(STRATEGIES) * len(config.mask.fractions)))
    return rows


def class_mi_columns(
    codes: np.ndarray, labels: np.ndarray, entropies: np.ndarray, strategy: str, config: BitTrial
) -> tuple[dict[str, Any], list[str]]:
    """The same-class MI and the label's bits in what a 25% mask leaves, and the warnings."""
    if strategy != "none":
        turns = masking_turns(entropies, strategy, np.random.default_rng([config.seed, RANDOM_MASKS]))
        codes = codes[:, turns.ravel() >= masked_count(QUARTER, config.code_length)]
    critic = CriticConfig(batch_size=config.critic.batch_size, steps=config.critic.steps)
    classes, names = as_labels(labels, "labels")
    features = features_of_items(as_matrix(codes, "codes"), classes, critic, config.seed)
    with own_torch_state(config.seed):
        estimate = class_mi_of_task(features, "label")
        held = mi_label(features, "label") | mi_label_linear(features, "label")
    warnings = [*estimate.warnings, *small_class_warnings(classes, names)]
    return estimate_columns("mi_class", estimate) | held, warnings
