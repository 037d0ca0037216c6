"""Train an encoder, freeze it, measure it."""

import math
from typing import Any

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.metrics.measuring import measure_encoder, quick_score
from mi_ray.metrics.supervised_bounds import supervised_loss_bounds
from mi_ray.mi.ceilings import batch_limit_bits
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.runtime import seeded
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.training.loop import History, thinned
from mi_ray.training.stored_encoders import EncoderStore
from mi_ray.trial import Outcome, TrialContext


def _fresh_encoder(config: EncoderTrial, side: int, context: TrialContext, layer: str | None) -> Encoder:
    with seeded(context.runtime.device, config.seed, "encoder"):
        return build_encoder(config.encoder.model_copy(update={"layer": layer}), side).to(
            context.runtime.device
        )


def _train(
    config: EncoderTrial, data: ImageSet, context: TrialContext, store: EncoderStore, kept_epochs: list[int]
) -> dict[str, Any]:
    encoder = _fresh_encoder(config, data.side, context, layer=None)
    training = ContrastiveTraining(encoder, config, data, context.runtime)

    def after_epoch(epoch: int, _: History) -> None:
        if epoch in kept_epochs:
            store.put(encoder, epoch)
        if epoch < config.train.epochs:
            context.score_epoch(epoch, lambda: quick_score(encoder, data, config, context.runtime))

    losses = training.run(context, after_epoch).losses
    last = losses[-max(1, min(1000, len(losses) // 10)) :]
    summary: dict[str, Any] = {
        "curve": dict(zip(("step", "loss"), thinned(losses), strict=True)),
        "loss": sum(last) / len(last),
        "steps": len(losses),
        "batch_size": training.pairs.batch_size,
        "precision": context.runtime.precision(config.train.precision),
    }
    if context.storage is not None:
        summary["sample_pairs"] = f"samples/{context.shared_id}.png"
        context.storage.write(summary["sample_pairs"], training.sample_pairs())
    return summary


def _training_columns(config: EncoderTrial, summary: dict[str, Any], n_classes: int | None) -> dict[str, Any]:
    columns = {"train_loss": summary["loss"], "train_steps": summary["steps"]}
    # Only InfoNCE with negatives from the batch itself bounds an MI.
    if config.train.loss == "infonce" and config.negatives is None:
        limit = batch_limit_bits(summary["batch_size"])
        columns |= {"mi_train_bits": limit - summary["loss"] / math.log(2), "mi_train_limit_bits": limit}
        if n_classes and n_classes > 1:
            bounds = supervised_loss_bounds(summary["loss"], n_classes, 2 * summary["batch_size"] - 2)
            columns |= {f"bound_{name}_nats": value for name, value in bounds.items()}
    return columns


def run(config: EncoderTrial, context: TrialContext | None = None) -> Outcome:
    context = context or TrialContext()
    data, epochs, every = open_images(config.data), config.train.epochs, config.measure.every
    store = EncoderStore(context, config.shared_part().versions())
    measured_epochs = sorted({*range(0, epochs, every), epochs}) if every else [epochs]
    kept_epochs = [epoch for epoch in measured_epochs if epoch]

    summary, reused = None, False
    if epochs:
        summary, reused = store.trained(
            kept_epochs, lambda: _train(config, data, context, store, kept_epochs)
        )

    encoder = _fresh_encoder(config, data.side, context, config.encoder.layer)

    checkpoint = context.checkpoint("measuring")
    history: list[dict[str, Any]] = state["history"] if (state := checkpoint.load()) else []
    for epoch in measured_epochs:
        if epoch < epochs and any(row["epoch"] == epoch for row in history):
            continue
        if epoch:
            store.load_into(encoder, epoch)
        measurement = measure_encoder(encoder, data, config, context.runtime, context.progress)
        history += [{"epoch": epoch, **row} for row in measurement.rows]
        if epoch < epochs and checkpoint.due():
            checkpoint.save({"history": history})

    outcome = Outcome(measurement.rows, measurement.curves, {"encoder": encoder.info, "precision": "float32"})
    context.warnings += [*encoder.notes, *measurement.warnings]
    if measurement.custom:
        outcome.info["measures"] = {column: each.declared for column, each in measurement.custom.items()}
    if every:
        columns = dict.fromkeys(name for row in history for name in row)
        outcome.curves["measures"] = {name: [row.get(name) for row in history] for name in columns}
    if summary is not None:
        for row in outcome.rows:
            row |= _training_columns(config, summary, row["n_classes"])
        outcome.curves["train"] = summary["curve"]
        outcome.artifacts |= {name: summary[name] for name in summary.keys() & {"sample_pairs"}}
        outcome.info |= {"precision": summary["precision"], "reused_encoder": reused}
    elif config.is_control:
        store.put(encoder, 0)
    if context.storage is not None and (epochs or config.is_control):
        outcome.artifacts["encoder"] = store.file(epochs)
    return outcome
