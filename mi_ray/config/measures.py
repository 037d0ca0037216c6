"""What is measured once the encoder is frozen."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import AS_TEXT, LISTED, Section, one_of
from mi_ray.config.description import SHARE, Measure, custom_measure
from mi_ray.errors import InputError, unknown
from mi_ray.plugins import Plugin

_accuracy = partial(Measure, needs_labels=True, unit=SHARE, direction="higher", cost="medium")
_bits = partial(Measure, unit="bits", direction="higher", cost="high")

_READABLE = ("class", "measurement")

# fmt: off
MEASURES = {
    "probe": _accuracy(
        "mi_ray.metrics.probes:probe_accuracy", ("accuracy", "balanced_accuracy"), title="probe accuracy",
        meaning="A linear probe's accuracy, and the mean of the classes' own accuracies",
        brings=("r2", "mean_average_precision"),
    ),
    "low_shot": _accuracy(
        "mi_ray.metrics.probes:low_shot_accuracy", ("low_shot_accuracy",), title="low-shot accuracy",
        meaning="The same probe with `measure.shots` labels a class",
    ),
    "knn": _accuracy(
        "mi_ray.metrics.neighbours:knn_accuracy", ("knn_accuracy",), title="k-NN accuracy",
        meaning="A weighted vote of the nearest training images",
    ),
    "r2": Measure(
        "mi_ray.metrics.regression:r2", ("r2",), needs_labels=True, label_kinds=("measurement",),
        direction="higher", cost="medium", title="R²", meaning="A ridge probe's R², for a measurement",
    ),
    "mean_average_precision": _accuracy(
        "mi_ray.metrics.regression:mean_average_precision", ("mean_average_precision",), label_kinds=("multi",),
        title="mean average precision", meaning="Of one linear probe for each of several yes/no labels",
    ),
    "mi_label": _bits(
        "mi_ray.metrics.information:mi_label", ("mi_label_bits",), needs_labels=True, label_kinds=_READABLE,
        title="label MI", meaning="I(features; label): the best lower bound that the reader finds",
        brings=("mi_label_linear",),
        details={
            "mi_label_rise_bits": "What it gained from the second half of the training rows",
            "mi_label_rising": "Whether that is over 0.1 bit, and beyond noise: the bound is then loose",
            "mi_label_reader": "The reader with the most weight: `probe`, `mlp`, `mixture` or `constant`",
        },
    ),
    "mi_label_linear": _bits(
        "mi_ray.metrics.information:mi_label_linear", ("mi_label_linear_bits",), needs_labels=True,
        label_kinds=_READABLE, cost="medium", title="linear label MI", meaning="The same, with linear readers only",
    ),
    "mi_class": _bits(
        "mi_ray.metrics.information:mi_class", ("mi_class_bits",), needs_labels=True, version=2,
        title="same-class MI", meaning="MI between the features of two images of one class, from the same reader",
        brings=("mi_label", "mi_label_linear"),
        details={
            "mi_class_network_bits": "From the paper's batch-limited critic, which owes nothing to the reader",
            "label_entropy_bits": "Of the test labels: the truth if the classes separate, else an upper bound",
        },
    ),
    "mi_simclr": _bits(
        "mi_ray.metrics.information:mi_simclr", ("mi_simclr_bits",), needs_views=True, title="SimCLR MI",
        meaning="MI between the features of two views of one image",
    ),
    "alignment": Measure(
        "mi_ray.metrics.geometry:alignment", ("alignment",), needs_views=True, direction="lower",
        meaning="The squared distance between two views of one image",
    ),
    "uniformity": Measure(
        "mi_ray.metrics.geometry:uniformity", ("uniformity",), direction="lower",
        meaning="How closely different images crowd on the sphere",
    ),
    "tolerance": Measure(
        "mi_ray.metrics.geometry:tolerance", ("tolerance",), needs_labels=True, direction="higher",
        meaning="The cosine of two images of one class",
    ),
    "linear_cka": Measure(
        "mi_ray.metrics.geometry:linear_cka", ("linear_cka",), needs_labels=True, direction="higher",
        title="linear CKA", meaning="Linear CKA between same-class pairs",
    ),
    "rankme": Measure(
        "mi_ray.metrics.spectrum:rankme", ("rankme",), direction="higher", title="RankMe",
        meaning="The effective rank of the features",
    ),
    "lidar": Measure(
        "mi_ray.metrics.spectrum:lidar", ("lidar",), needs_views=True, direction="higher", title="LiDAR",
        meaning="The effective rank of what tells images apart, beyond their views",
    ),
    "collapse": Measure(
        "mi_ray.metrics.spectrum:collapse", (), direction="neither",
        details={"collapsed": "Whether the features vary in at most one direction"},
    ),
}
# These come from training itself, so they have no function and no twin on validation images.
OF_TRAINING = {
    "train_loss": Measure(
        "", ("train_loss",), direction="lower",
        meaning="The mean loss of the last tenth of the steps (at most 1,000), in nats for InfoNCE",
        details={"train_steps": "The steps taken"},
    ),
    "mi_train": Measure(
        "", ("mi_train_bits",), unit="bits", direction="higher", title="training MI",
        meaning="log(2K−1) minus the loss; only for InfoNCE with in-batch negatives",
        details={"mi_train_limit_bits": "log(2K−1)"},
    ),
    "bounds": Measure(
        "", ("bound_arora_nats", "bound_nozawa_sato_nats", "bound_ash_nats", "bound_bao_nats"),
        unit="nats", direction="lower", meaning="Upper bounds on the supervised loss",
    ),
}
# fmt: on


def built_in_measures() -> dict[str, Measure]:
    """By column."""
    return {column: each for each in (MEASURES | OF_TRAINING).values() for column in each.columns}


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
    knn_weighting: Literal["similarity", "uniform"] = Field(
        "similarity", description="A neighbour's vote counts exp(cosine / `knn_temperature`), or 1."
    )
    knn_temperature: float = Field(0.07, gt=0, description="DINO's is 0.07, and lightly's 0.1.")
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
        asked = {
            one
            for name in (MEASURES if self.only is None else self.only)
            for one in (name, *MEASURES[name].brings)
        }
        return {name: measure for name, measure in MEASURES.items() if name in asked}

    def versions(self) -> dict[str, int]:
        """A measure that is only brought along makes no stored trial run again, until it is corrected."""
        asked = MEASURES if self.only is None else self.only
        return {name: each.version for name, each in self.chosen.items() if name in asked or each.version > 1}

    def describe(self, column: str) -> Measure | None:
        """Imports the custom metrics, unless the column is a built-in one."""
        custom = (custom_measure(plugin) for plugin in self.custom if isinstance(plugin, Plugin))
        return built_in_measures().get(column) or next((one for one in custom if column in one.columns), None)
