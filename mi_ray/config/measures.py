"""What is measured once the encoder is frozen."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import AS_TEXT, LISTED, Section, one_of
from mi_ray.errors import InputError, unknown


@dataclass(frozen=True)
class Measure:
    """`function(features)`, or `function(features, task)` if it needs labels, returns named columns."""

    function: str
    columns: tuple[str, ...]  # the numbers that trials are ranked by; it may return more
    needs_labels: bool = False
    version: int = 1  # raise it with a correction: stored trials are then measured again


MEASURES = {
    "probe": Measure(
        "mi_ray.metrics.probes:probe_accuracy", ("accuracy", "balanced_accuracy"), needs_labels=True
    ),
    "low_shot": Measure("mi_ray.metrics.probes:low_shot_accuracy", ("low_shot_accuracy",), needs_labels=True),
    "knn": Measure("mi_ray.metrics.neighbours:knn_accuracy", ("knn_accuracy",), needs_labels=True),
    "mi_class": Measure("mi_ray.metrics.information:mi_class", ("mi_class_bits",), needs_labels=True),
    "mi_simclr": Measure("mi_ray.metrics.information:mi_simclr", ("mi_simclr_bits",)),
    "alignment": Measure("mi_ray.metrics.geometry:alignment", ("alignment",)),
    "uniformity": Measure("mi_ray.metrics.geometry:uniformity", ("uniformity",)),
    "tolerance": Measure("mi_ray.metrics.geometry:tolerance", ("tolerance",), needs_labels=True),
    "linear_cka": Measure("mi_ray.metrics.geometry:linear_cka", ("linear_cka",), needs_labels=True),
    "rankme": Measure("mi_ray.metrics.spectrum:rankme", ("rankme",)),
    "lidar": Measure("mi_ray.metrics.spectrum:lidar", ("lidar",)),
    "collapse": Measure("mi_ray.metrics.spectrum:collapse", ()),
}


class CriticConfig(Section):
    batch_size: int = Field(256, ge=2, le=8192, description="Pairs per batch, K. MI cannot exceed log(2K−1).")
    epochs: float = Field(
        30, gt=0, description="Most passes over the training rows (but at least 300 steps)."
    )
    steps: int | None = Field(None, ge=1, description="Most steps, in place of `epochs`.")
    patience: int = Field(4, ge=0, description="Validation checks without a gain before stopping; 0: never.")
    temperature: float = Field(0.1, gt=0, description="Divides the cosine similarity.")
    lr: float = Field(0.005, gt=0, description="AdamW's peak learning rate.")
    hidden: int = Field(128, ge=2, description="Width of the hidden layer.")
    dim: int = Field(64, ge=2, description="Width of the output.")


class MeasureConfig(Section):
    only: Annotated[tuple[Annotated[str, one_of("measure", MEASURES), AS_TEXT], ...], LISTED] | None = Field(
        None, description="Take only these of " + ", ".join(f"`{name}`" for name in MEASURES) + "."
    )
    custom: Annotated[
        tuple[Annotated[str, one_of("plug-in (module:function)", (), plugins=True), AS_TEXT], ...], LISTED
    ] = Field((), description="Your own metrics, each `module:function`.")
    tasks: Annotated[tuple[str, ...], LISTED] | None = Field(
        None, description="Measure only these tasks; `main` is the first."
    )
    every: int = Field(0, ge=0, description="Also measure every N epochs of training; 0: only at the end.")
    validation: bool = Field(False, description="Also take each measure on validation images, as `val_*`.")
    views: int = Field(4, ge=2, le=64, description="Stored augmented views of an image.")
    view_images: int | None = Field(
        None,
        ge=8,
        description="Most training and test images with stored views (validation: half). Unset: 1,024; above 64 "
        "pixels a sixteenth of the set, from 64 to 1,024, so that views cost less than the plain images.",
    )
    train_images: int = Field(200_000, ge=8, description="Most training images whose features are computed.")
    neighbours: int = Field(20, ge=1, description="k of the k-NN accuracy.")
    shots: int = Field(5, ge=1, description="Labelled images per class for the low-shot probe.")
    augment: AugmentConfig = Field(
        AugmentConfig(), description="The views that the measures see, whatever training saw."
    )

    def tasks_among(self, tasks: list[str]) -> list[str]:
        wanted = [
            name
            for asked in self.tasks or tasks
            for name in (tasks[:1] if asked == "main" and asked not in tasks else [asked])
        ]
        for name in wanted:
            if name not in tasks:
                raise InputError(f"measure.tasks: {unknown('task', name, tasks)}")
        return list(dict.fromkeys(wanted))

    @property
    def chosen(self) -> dict[str, Measure]:
        return {name: measure for name, measure in MEASURES.items() if self.only is None or name in self.only}
