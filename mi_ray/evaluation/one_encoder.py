"""`mi_ray.evaluate`: every measure of one frozen encoder, without Ray."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mi_ray.config.data import DataConfig
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.idle_keys import warn_of_idle_settings
from mi_ray.config.measures import MEASURES
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.data.readers.own_images import from_dataset
from mi_ray.data.sizing import sized_for
from mi_ray.errors import DivergedError, InputError
from mi_ray.evaluation.given_encoders import GivenEncoder, given_encoder, split_prefix
from mi_ray.metrics.extraction import OnProgress
from mi_ray.metrics.measuring import Measurement, measure_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.runtime import Runtime, runtime_for, seeded
from mi_ray.text import for_json

logger = logging.getLogger("mi_ray")

_TRAINING_SECTIONS = ("train", "augment", "negatives", "method", "views")
_PROGRESS_SECONDS = 10


class Images:
    """One data argument, opened at whichever size an encoder wants."""

    def __init__(self, data: Any) -> None:
        self.settings: dict[str, Any] = {"data.name": "images"}
        self._dataset = None
        self._opened: dict[DataConfig, ImageSet] = {}
        if isinstance(data, DataConfig):
            self.settings = flatten({"data": data.model_dump(exclude_defaults=True)})
            self.name = str(data.path or data.name)
        elif not isinstance(data, str | os.PathLike):
            self._dataset, self.name = data, type(data).__name__
            if data is None:
                raise InputError("No images are given. Give a path or a torch Dataset.")
        elif data == "cdp" and not Path(data).exists():  # no other name: `photos` may be a misplaced folder
            self.settings, self.name = {"data.name": data}, str(data)
        else:
            self.settings["data.path"], self.name = data, os.fspath(data)

    @property
    def is_dataset(self) -> bool:
        return self._dataset is not None

    def _open(self, config: DataConfig) -> ImageSet:
        if config not in self._opened:
            is_named = self._dataset is None
            self._opened[config] = open_images(config) if is_named else from_dataset(self._dataset, config)
        return self._opened[config]

    def open(self, config: DataConfig, preferred: tuple[int, float] | None) -> ImageSet:
        return self._open(sized_for(config, preferred, self._open))


@dataclass(frozen=True)
class Evaluation:
    result: dict[str, Any]
    images: ImageSet
    correct: dict[str, np.ndarray]  # task -> the probe's hit on each labelled test image
    predictions: dict[str, np.ndarray] = field(default_factory=dict)  # the same, for other kinds of label
    label_free: dict[str, Any] = field(default_factory=dict)  # the measures, if there is no task


def configure(candidate: GivenEncoder, images: Images, settings: Mapping[str, Any]) -> EncoderTrial:
    """Refuses what can be refused before any image is read."""
    for key in settings:
        if key.split(".")[0] in _TRAINING_SECTIONS:
            raise InputError(
                f"{key} has no effect: nothing is trained. Stored views follow measure.augment.*."
            )
        if key.split(".")[0] == "transfer":
            raise InputError(
                f"{key} is for sweeps. Give each set of images to `compare`, or evaluate it alone."
            )
        if key in ("encoder.name", "data.path"):
            raise InputError(f"{key} is not a setting here. Give it as the {key.split('.')[0]} argument.")
    config = resolve_config(EncoderTrial, {**images.settings, **candidate.settings_over(settings)})
    candidate.check(config.encoder)
    # A torch Dataset has no `data.name`, which is what says whether a key of `data` applies.
    known = [key for key in settings if not (images.is_dataset and key.startswith("data."))]
    warn_of_idle_settings(config, {key: settings[key] for key in known})
    return config


def progress_in_the_log() -> OnProgress:
    due = time.monotonic() + _PROGRESS_SECONDS

    def report(stage: str, share_done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            logger.info(f"{stage.capitalize()}: {share_done:.0%}")
            due = time.monotonic() + _PROGRESS_SECONDS

    return report


def measures_giving(columns: Iterable[str]) -> list[str]:
    """Their names in `measure.only`."""
    wanted = set(columns)
    return [name for name, measure in MEASURES.items() if wanted & set(measure.columns)]


def refuse_without_labels(data: ImageSet, config: EncoderTrial) -> None:
    """If every chosen measure needs labels, or a kind of label, that the images lack."""
    kinds = {data.kind(task) for task in config.measure.tasks_among(data.tasks)}
    possible = [
        name
        for name, each in MEASURES.items()
        if each.columns and (not each.needs_labels or kinds & set(each.label_kinds))
    ]
    chosen = {name for name, each in config.measure.chosen.items() if each.columns}
    if chosen and not config.measure.custom and chosen.isdisjoint(possible):
        lack = "labels of another kind than those" if kinds else "labels, and there are none"
        raise InputError(
            f"measure.only={','.join(config.measure.only or ())} needs {lack} in {data.source}. "
            f"Give such labels, or choose from: {', '.join(possible)}."
        )


@dataclass(frozen=True)
class ReadyEncoder:
    """An encoder that is frozen, beside the images at its size."""

    name: str
    encoder: Encoder
    data: ImageSet
    about: dict[str, Any]  # the seed and the device
    warnings: list[str]
    _told: set[str] = field(default_factory=set)

    def evaluation(self, measurement: Measurement) -> Evaluation:
        for warning in [warning for warning in measurement.warnings if warning not in self._told]:
            logger.warning(warning)
            self._told.add(warning)
        data = self.data
        result = measurement.summary(data.n_images) | {
            "encoder": {"name": self.name, **self.encoder.info},
            "data": {
                "source": data.source,
                "side": data.side,
                "fingerprint": data.fingerprint,
                "notes": data.notes,
            },
            **self.about,
            "warnings": self.warnings + measurement.warnings,
        }
        label_free = {} if result["tasks"] else for_json(measurement.rows[0])
        return Evaluation(for_json(result), data, measurement.correct, measurement.predictions, label_free)


@contextmanager
def ready_to_measure(
    given: GivenEncoder, images: Images, config: EncoderTrial, runtime: Runtime
) -> Iterator[ReadyEncoder]:
    data = images.open(config.data, given.preferred_input(config.encoder))
    refuse_without_labels(data, config)
    with (
        seeded(runtime.device, config.seed, "encoder"),
        given.frozen(config.encoder, data.side, runtime.device) as encoder,
    ):
        warnings = given.warnings(encoder, config.data, data.fingerprint)
        for warning in warnings:
            logger.warning(warning)
        try:
            yield ReadyEncoder(
                given.name, encoder, data, {"seed": config.seed, **runtime.describe()}, warnings
            )
        except DivergedError as error:
            raise InputError(f"{given.name}: {error}") from None


def run_evaluation(
    candidate: GivenEncoder, images: Images, config: EncoderTrial, runtime: Runtime
) -> Evaluation:
    with ready_to_measure(candidate, images, config, runtime) as ready:
        return ready.evaluation(
            measure_encoder(ready.encoder, ready.data, config, runtime, progress_in_the_log())
        )


def evaluate(
    encoder: Any,
    data: Any,
    *,
    weights: str | os.PathLike[str] | None = None,
    prefix: str | None = None,
    layer: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
) -> dict[str, Any]:
    """Takes every measure of a frozen encoder.

    Args:
        encoder: A timm or Hugging Face name, a checkpoint, a trial (`DIR:ID`), `module:function`, or an
            `nn.Module`, which is left as it was.
        data: A folder, `.npz` or CSV of images; a torch `Dataset`, or a dict of them by split.
        weights: A checkpoint to load into the named architecture.
        prefix: Which backbone to take from a checkpoint that holds several.
        layer: Measure this inner layer instead of the last.
        settings: Config keys under `data`, `encoder`, `measure` and `critic`, and `seed`.
        device: By default a GPU, if there is one.

    Returns:
        The main task's measures by their column names; `tasks`, with each task's; `n_images`, `n_classes`,
        `encoder`, `data` and `warnings`.

    Example:
        >>> result = mi_ray.evaluate("small_cnn", "photos", settings={"measure.only": "probe,rankme"})
        >>> result["accuracy_low"] <= result["accuracy"] <= result["accuracy_high"]
        True
    """
    if isinstance(weights, str) and prefix is None:
        weights, prefix = split_prefix(weights)
    given = {"encoder.weights": weights, "encoder.prefix": prefix, "encoder.layer": layer}
    flat = flatten(settings or {}) | {key: value for key, value in given.items() if value is not None}
    candidate, images = given_encoder(encoder), Images(data)
    return run_evaluation(candidate, images, configure(candidate, images, flat), runtime_for(device)).result
