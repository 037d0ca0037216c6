"""`mi_ray.Monitor`: measures a model as it trains, in a loop that belongs to the user."""

import logging
import math
import os
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from mi_ray.config.resolve import flatten
from mi_ray.errors import DivergedError, InputError
from mi_ray.evaluation.given_encoders import GivenEncoder
from mi_ray.evaluation.one_encoder import Images, configure, measures_giving, refuse_without_labels
from mi_ray.evaluation.ranking import RANKED_BY
from mi_ray.metrics.measuring import measure_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.models.own_module import preprocessing_of
from mi_ray.models.preprocessing import UNCHANGED
from mi_ray.runtime import Runtime, seeded
from mi_ray.runtime.seeding import random_state_kept
from mi_ray.store.monitor_log import MonitorLog

logger = logging.getLogger("mi_ray")

# Those that cost little beside the forward pass.
_DEFAULT_COLUMNS = RANKED_BY | {"class": "knn_accuracy"}
_LABEL_FREE = ("rankme", "uniformity", "collapse")
_UNBUILT = GivenEncoder("The model", module=nn.Identity())


class Monitor:
    """Measures a model as it trains, and changes no weight, statistic, mode or random state.

    `monitor(backbone, step=epoch)` returns the measures as a flat dict of floats, ready for any logger. Those
    of a further task are named `TASK/NAME`. Choose checkpoints by the `val_*` ones.

    Args:
        data: The images, as `evaluate` takes them. They are read once, here.
        out: A folder for the measures, which `mi-ray report` draws as curves. Give each run its own.
        settings: As in `evaluate`. Unless `measure.only` names others, the measures are k-NN accuracy (`r2` or
            `mean_average_precision` for such labels), RankMe, uniformity and collapse.

    Example:
        >>> monitor = mi_ray.Monitor([(torch.rand(3, 8, 8), row % 2) for row in range(40)])
        >>> "knn_accuracy" in monitor(torch.nn.Conv2d(3, 8, 3), step=0)
        True
    """

    def __init__(
        self,
        data: Any,
        out: str | os.PathLike[str] | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        images, flat = Images(data), flatten(settings or {})
        with _random_state_kept(torch.device("cpu")):  # a dataset may draw random numbers
            config = configure(_UNBUILT, images, flat)
            size = config.encoder.input_size
            self._data = images.open(config.data, (size, 1.0) if size else None)
        tasks = config.measure.tasks_among(self._data.tasks)
        cheap = [*measures_giving(_DEFAULT_COLUMNS[self._data.kind(task)] for task in tasks), *_LABEL_FREE]
        defaults = {"measure.only": cheap, "measure.validation": "measure.only" not in flat}
        self._config = configure(_UNBUILT, images, defaults | flat)
        refuse_without_labels(self._data, self._config)
        self._log = None if out is None else MonitorLog(out)
        self._told: set[str] = set()
        self._last_step: float | None = None
        if self._log:
            about = {
                "source": self._data.source,
                "notes": self._data.notes,
                "fingerprint": self._data.fingerprint,
            }
            own = self._config.model_dump(
                include={"seed", "encoder", "measure", "critic"}, exclude_defaults=True
            )
            self._log.start(about | {"settings": flatten(own), "versions": self._config.versions()})

    def __call__(self, backbone: nn.Module, step: float | None = None) -> dict[str, float]:
        """`step` defaults to the one after the last. A model that puts out NaN gives a warning, and `{}`."""
        if not isinstance(backbone, nn.Module):
            raise InputError(f"A monitor measures an nn.Module, not a {type(backbone).__name__}.")
        step = self._checked(step)
        network = _unwrapped(backbone)
        device = next((tensor.device for tensor in network.parameters()), torch.device("cpu"))
        with _untouched(network, device):
            rows, warnings = self._measure(network, device)
        for warning in warnings:
            self._tell(f"Step {step:g}: {warning}", once=warning)
        if self._log:
            try:
                self._log.put(step, rows, warnings)
            except OSError as error:  # no reason to end the training
                logger.warning(f"Step {step:g} was measured, but not stored: {error}")
        return {
            (f"{row['task']}/" if place else "") + name: float(value)
            for place, row in enumerate(rows)
            for name, value in row.items()
            if isinstance(value, float | bool) and not (isinstance(value, float) and math.isnan(value))
        }

    def _checked(self, step: Any) -> float:
        earlier = self._log.steps() if self._log and self._last_step is None else []
        last = earlier[-1]["step"] if earlier else self._last_step
        try:
            step = float((0 if last is None else last + 1) if step is None else step)
        except (TypeError, ValueError):
            step = math.nan
        if not math.isfinite(step):
            raise InputError("`step` must be a number, such as the epoch.")
        if self._log and earlier and step < earlier[-1]["step"]:
            logger.warning(
                f"{self._log.storage.location} holds steps up to {last:g} from an earlier run. Each stays until it "
                "is measured again; give a new run a folder of its own."
            )
        self._last_step = int(step) if step.is_integer() else step
        return self._last_step

    def _measure(self, network: nn.Module, device: torch.device) -> tuple[list[dict[str, Any]], list[str]]:
        given, settings = GivenEncoder("The model", module=network), self._config.encoder
        # timm's published size says nothing about a model in training. Only a ViT's is binding.
        is_fixed = isinstance(network, Encoder) or getattr(network, "pretrained_cfg", {}).get(
            "fixed_input_size"
        )
        if settings.input_size is None and not is_fixed:
            settings = settings.model_copy(update={"input_size": self._data.side})
        with (
            seeded(device, self._config.seed, "encoder"),
            given.frozen(settings, self._data.side, device) as encoder,
        ):
            if not isinstance(network, Encoder) and settings.mean is None and settings.std is None:
                own = preprocessing_of(network)
                scaled = (
                    "in [0, 1]"
                    if own == UNCHANGED
                    else f"normalised by mean {own.mean} and deviation {own.std}"
                )
                self._tell(
                    f"The monitor gives the model pixels {scaled}. If your training differs, set encoder.mean and "
                    "encoder.std."
                )
            for warning in given.head_warnings(encoder):
                self._tell(warning)
            try:
                measurement = measure_encoder(encoder, self._data, self._config, Runtime(device))
            except DivergedError as error:
                return [], [str(error)]
        return measurement.rows, measurement.warnings

    def _tell(self, warning: str, once: str | None = None) -> None:
        if (once or warning) not in self._told:
            self._told.add(once or warning)
            logger.warning(warning)


def _unwrapped(network: nn.Module) -> nn.Module:
    """A distributed wrapper would wait for the other ranks, and a compiled one would compile again."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(network.module)
    return _unwrapped(network._modules["_orig_mod"]) if "_orig_mod" in network._modules else network  # type: ignore[arg-type]


@contextmanager
def _random_state_kept(device: torch.device) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with random_state_kept(device):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _untouched(network: nn.Module, device: torch.device) -> Iterator[None]:
    """The measures run as in `evaluate`, whatever autocast or inference mode the loop is in."""
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast(device.type, enabled=False):
        # Some layers count or observe in evaluation mode too.
        buffers = [(part, name, buffer, buffer.clone()) for part in network.modules()
                   for name, buffer in part.named_buffers(recurse=False)]  # fmt: skip
        try:
            with _random_state_kept(device):
                yield
        finally:
            for part, name, buffer, before in buffers:
                part._buffers[name] = buffer
                if not torch.equal(buffer, before):
                    buffer.data = before
