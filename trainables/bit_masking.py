"""Trains the bit channel, then plays it under every mask on familiar and on shifted images."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mi_ray.bits.evaluation import class_mi_columns, masking_rows, separate_accuracy
from mi_ray.bits.game import Game
from mi_ray.bits.masking import bit_entropies
from mi_ray.bits.play import encode
from mi_ray.bits.theory import loss_threshold
from mi_ray.bits.training import sample_rows, trained_game, weights_file
from mi_ray.config.bit_trial import QUARTER, BitTrial
from mi_ray.data.batches import ImageBatches
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from mi_ray.runtime.switches import true_float32
from mi_ray.training.loop import thinned
from mi_ray.trial import Outcome, TrialContext


@true_float32()
def run(config: BitTrial, context: TrialContext | None = None) -> Outcome:
    context, data = context or TrialContext(), open_images(config.data)
    # No shifted image was trained on, so all its splits can be played.
    sets = {config.data_label: (data, _rows(data, ["test"], config))}
    for name, settings in config.shifted.items():
        shifted = open_images(settings)
        sets[name] = shifted, _rows(shifted, ["test", "val", "train"], config)
    validation_rows = _rows(data, ["val"], config)

    trained = trained_game(config.shared_part(), data, context)
    game, runtime = trained.game, context.runtime
    codes = encode(game, ImageBatches(data.images, validation_rows, runtime)).codes
    entropies = bit_entropies(codes)
    seen_rows = sample_rows(data, ["train"], min(config.mask.images, max(config.mask.games, config.k)))
    of_the_trial = {
        "train_accuracy": separate_accuracy(
            game, encode(game, ImageBatches(data.images, seen_rows, runtime)), config
        ),
        "val_accuracy": max(trained.validation),
        "best_epoch": trained.best_epoch,
        "final_loss_nats": trained.final_loss,
        "converged": trained.final_loss <= loss_threshold(config.convergence, config.k),
    }

    checkpoint = context.checkpoint("masking")
    state = checkpoint.load() or {"rows": {}, "warnings": []}
    for name, (images, chosen) in sets.items():
        if name not in state["rows"]:
            state["rows"][name] = _evaluate(
                game, name, images, chosen, entropies, config, context, state["warnings"]
            )
            checkpoint.save(state)
    for warning in dict.fromkeys(state["warnings"]):
        context.warn(warning)
    familiar = state["rows"][config.data_label][0]["separate_accuracy"]
    rows = [
        row | {"distance": familiar - row["separate_accuracy"]} | of_the_trial
        for name in sets
        for row in state["rows"][name]
    ]

    steps, losses = thinned(trained.losses)
    curves: dict[str, dict[str, list[Any]]] = {
        "loss": {"step": steps, "loss_nats": losses},
        "validation": {"epoch": list(range(1, len(trained.validation) + 1)), "accuracy": trained.validation},
        "entropy": {
            "bit": list(range(config.code_length)),
            "frequency": codes.mean(axis=0).tolist(),
            "entropy_bits": entropies.tolist(),
        },
    }
    artifacts = {"game": weights_file(config, context)} if context.storage else {}
    return Outcome(rows, curves, {"precision": trained.precision}, artifacts)


def _rows(data: ImageSet, splits: Sequence[str], config: BitTrial) -> np.ndarray:
    rows = sample_rows(data, splits, config.mask.images)
    if len(rows) < config.k:
        where = f"The {splits[0]} split of {data.source}" if len(splits) == 1 else data.source
        raise InputError(f"{where} has {len(rows)} images, too few for k={config.k}. Add images, or lower k.")
    return rows


def _evaluate(
    game: Game,
    name: str,
    data: ImageSet,
    chosen: np.ndarray,
    entropies: np.ndarray,
    config: BitTrial,
    context: TrialContext,
    warnings: list[str],
) -> list[dict[str, Any]]:
    encoded, is_familiar = (
        encode(game, ImageBatches(data.images, chosen, context.runtime)),
        name == config.data_label,
    )
    if config.mask.entropy_from == "evaluated":
        entropies = bit_entropies(encoded.codes)
    rows = masking_rows(game, encoded, entropies, config, partial(context.progress, f"masking {name}"))
    if data.has_classes and config.critic.sets in ("all", "training" if is_familiar else "all"):
        labels = data.labels[data.tasks[0]][chosen]
        try:
            for row in (row for row in rows if row["mask_fraction"] in (0, QUARTER)):
                columns, notes = class_mi_columns(encoded.codes, labels, entropies, row["strategy"], config)
                row |= columns | {"task": data.tasks[0]}
                warnings += [f"Same-class MI of {name}: {note}" for note in notes]
        except InputError as error:
            warnings.append(f"Same-class MI of {name} is not measured. {error}")
    separate = separate_accuracy(game, encoded, config)
    return [
        {"dataset": name, "in_distribution": is_familiar, **row, "separate_accuracy": separate}
        for row in rows
    ]
