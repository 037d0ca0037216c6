"""Train an encoder, freeze it, measure it."""

import math
from collections.abc import Callable
from typing import Any

import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import parts_of
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from mi_ray.metrics.measuring import measure_encoder, quick_score
from mi_ray.metrics.supervised_bounds import supervised_loss_bounds
from mi_ray.mi.ceilings import batch_limit_bits
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.models.heads import with_head
from mi_ray.plugins.blame import blaming
from mi_ray.plugins.plugin import Plugin, forget_imports
from mi_ray.runtime import seeded
from mi_ray.training.contrastive import ContrastiveTraining, build_method, head_of
from mi_ray.training.loop import History
from mi_ray.training.other_generators import seeded_with_others
from mi_ray.training.own_loop import run_own_loop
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

    def checksums() -> list[float]:
        return [float(weight.detach().sum(dtype=torch.float32)) for weight in encoder.parameters()]

    def after_epoch(epoch: int, _: History) -> None:
        if epoch in kept_epochs:
            store.put(encoder, epoch, head_of(training.objective))
        if epoch < config.train.epochs:
            context.score_epoch(epoch, lambda: quick_score(encoder, data, config, context.runtime))

    with blaming(config.method and config.method.name):
        training = ContrastiveTraining(encoder, config, data, context.runtime)
        before = checksums()
        history = training.run(context, after_epoch)
    losses = history.losses
    last = losses[-max(1, min(1000, len(losses) // 10)) :]
    summary: dict[str, Any] = {
        "curve": history.curve(),
        "loss": sum(last) / len(last),
        "steps": len(losses),
        "batch_size": training.pairs.batch_size,
        "precision": history.precision,
    }
    if before and checksums() == before:
        summary["warning"] = "Training changed no weight of the backbone: it is frozen, or the loss skips it."
    if context.storage is not None:
        summary["sample_pairs"] = f"samples/{context.shared_id}.png"
        context.storage.write(summary["sample_pairs"], training.sample_pairs())
    return summary


def _training_columns(config: EncoderTrial, summary: dict[str, Any], n_classes: int | None) -> dict[str, Any]:
    columns = {"train_loss": summary["loss"], "train_steps": summary["steps"]}
    # Only InfoNCE on two views, with negatives from the batch itself, bounds an MI.
    is_infonce = config.method.name == "simclr" if config.method else config.train.loss == "infonce"
    if is_infonce and config.n_views == 2 and config.negatives is None:
        limit = batch_limit_bits(summary["batch_size"])
        columns |= {"mi_train_bits": limit - summary["loss"] / math.log(2), "mi_train_limit_bits": limit}
        if n_classes and n_classes > 1:
            bounds = supervised_loss_bounds(summary["loss"], n_classes, 2 * summary["batch_size"] - 2)
            columns |= {f"bound_{name}_nats": value for name, value in bounds.items()}
    return columns


def _to_measure(
    config: EncoderTrial, data: ImageSet, context: TrialContext, store: EncoderStore
) -> tuple[Encoder, Callable[[int], None]]:
    """The untrained encoder at `encoder.layer`, and what fills it with an epoch's stored weights."""
    layer = config.encoder.layer
    encoder = _fresh_encoder(config, data.side, context, None if config.measures_head else layer)
    if not (layer and config.measures_head):
        return encoder, lambda epoch: store.load_into(encoder, epoch)
    with blaming(config.method and config.method.name):
        head = head_of(build_method(encoder, config, data, context.runtime))
    if head is None:
        raise InputError("The method has no head to measure. Keep it as self.head.")
    return with_head(encoder, head, layer), lambda epoch: store.load_into(encoder, epoch, head)


def _measure(encoder: Encoder, data: ImageSet, config: EncoderTrial, context: TrialContext) -> Outcome:
    measurement = measure_encoder(encoder, data, config, context.runtime, context.progress)
    outcome = Outcome(measurement.rows, measurement.curves, {"encoder": encoder.info, "precision": "float32"})
    context.warnings += [*encoder.notes, *measurement.warnings]
    if measurement.custom:
        outcome.info["measures"] = {column: each.declared for column, each in measurement.custom.items()}
    return outcome


def _transfer_rows(encoder: Encoder, config: EncoderTrial, context: TrialContext) -> list[dict[str, Any]]:
    rows = []
    for name, section in (config.transfer or {}).items():
        other = open_images(section.model_copy(update={"size": section.size or encoder.side}))
        tasks = config.transfer_tasks(name, other.tasks)
        asked = config.model_copy(
            update={"measure": config.measure.model_copy(update={"tasks": tuple(tasks)})}
        )
        measurement = measure_encoder(encoder, other, asked, context.runtime, context.progress)
        rows += [row | {"task": tasks[row["task"]]} for row in measurement.rows]
        context.warnings += [f"transfer.{name}: {warning}" for warning in measurement.warnings]
    return rows


def _with_own_loop(
    config: EncoderTrial, data: ImageSet, context: TrialContext, store: EncoderStore
) -> Outcome:
    context.progress("training", 0.0)
    encoder = run_own_loop(config, data, context.runtime)
    store.put(encoder, 1)  # before measuring, so that a failure there does not cost the weights
    outcome = _measure(encoder, data, config, context)
    outcome.rows += _transfer_rows(encoder, config, context)
    outcome.info["precision"] = "the loop's own"
    if context.storage is not None:
        outcome.artifacts["encoder"] = store.file(1)
    return outcome


def _with_our_loop(
    config: EncoderTrial, data: ImageSet, context: TrialContext, store: EncoderStore
) -> Outcome:
    epochs, every = config.train.epochs, config.measure.every
    measured_epochs = sorted({*range(0, epochs, every), epochs}) if every else [epochs]
    kept_epochs = [epoch for epoch in measured_epochs if epoch]
    encoder, load = _to_measure(config, data, context, store)  # first: a mistyped layer costs no training

    summary, reused = None, False
    if epochs:
        if config.encoder.starts_from_file:
            store.forget_unless_made_by(_fresh_encoder(config, data.side, context, None), epochs)
        summary, reused = store.trained(
            kept_epochs, lambda: _train(config, data, context, store, kept_epochs), config.measures_head
        )

    checkpoint = context.checkpoint("measuring")
    history: list[dict[str, Any]] = state["history"] if (state := checkpoint.load()) else []
    for epoch in measured_epochs[:-1]:
        if any(row["epoch"] == epoch for row in history):
            continue
        if epoch:
            load(epoch)
        measurement = measure_encoder(encoder, data, config, context.runtime, context.progress)
        history += [{"epoch": epoch, **row} for row in measurement.rows]
        if checkpoint.due():
            checkpoint.save({"history": history})
    if epochs:
        load(epochs)
    outcome = _measure(encoder, data, config, context)
    history += [{"epoch": epochs, **row} for row in outcome.rows]
    transferred = _transfer_rows(encoder, config, context)

    if every:
        columns = dict.fromkeys(name for row in history for name in row)
        outcome.curves["measures"] = {name: [row.get(name) for row in history] for name in columns}
    if summary is not None:
        for row in outcome.rows:
            row |= _training_columns(config, summary, row["n_classes"])
        transferred = [row | _training_columns(config, summary, None) for row in transferred]
        outcome.curves["train"] = summary["curve"]
        outcome.artifacts |= {name: summary[name] for name in summary.keys() & {"sample_pairs"}}
        outcome.info |= {"precision": summary["precision"], "reused_encoder": reused}
        context.warnings += [summary["warning"]] if "warning" in summary else []
    elif config.is_control:
        store.put(encoder, 0)
    outcome.rows += transferred
    if context.storage is not None and (epochs or config.is_control):
        outcome.artifacts["encoder"] = store.file(epochs)
    return outcome


def run(config: EncoderTrial, context: TrialContext | None = None) -> Outcome:
    context = context or TrialContext()
    store = EncoderStore(context, config.shared_part().versions())
    try:
        # Now, since a first import while a network is built would use up that network's random numbers.
        with seeded_with_others(context.runtime.device, "import"):
            for plugin in parts_of(config.shared_part(), Plugin).values():
                plugin.load()
        trial = _with_own_loop if config.is_own_loop else _with_our_loop
        return trial(config, open_images(config.data), context, store)
    finally:
        if config.trains_with_plugins:
            forget_imports()
