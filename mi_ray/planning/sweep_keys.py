"""The keys of a sweep file."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from mi_ray.config.base import Section, as_items
from mi_ray.config.measures import built_in_measures
from mi_ray.errors import unknown

MAX_TRIALS = 100_000
BASELINES = ("untrained", "pixels")


class SearchConfig(Section):
    metric: str = Field("accuracy", description="Any column. The search sees it on validation images only.")
    mode: Literal["max", "min"] | None = Field(
        None, description="Unset: the metric's own [direction](measures.md), else `max`."
    )
    task: str | None = Field(None, description="The task whose row is read. Unset: the main task.")
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS, description="Trials in all. Unset: 20, or by time.")
    minutes: float | None = Field(None, gt=0, description="No new trial starts after this long in one run.")
    algorithm: Literal["tpe", "random"] = Field("tpe", description="Optuna's TPE, or random search.")
    asha: bool = Field(True, description="Stop weak trials during encoder training.")
    grace: int = Field(1, ge=1, description="Epochs that every trial gets.")
    reduction: float = Field(3, gt=1, description="At each rung, one trial in this many goes on.")
    seed: int = Field(0, ge=0, description="Seeds the sampler.")

    @property
    def maximise(self) -> bool:
        measure = built_in_measures().get(self.metric)
        return self.mode == "max" if self.mode else not (measure and measure.direction == "lower")


class DecideConfig(Section):
    metric: str = Field("accuracy", description="What the settings are compared on, on test images.")
    mode: Literal["max", "min"] | None = Field(
        None, description="Unset: the metric's own direction, else `max`."
    )
    task: str | None = Field(None, description="The task whose row is read. Unset: the main task.")
    baseline: Annotated[str, BeforeValidator(str)] | None = Field(
        None, description="An arm, a value or `KEY=VALUE`. Unset: `base`, else the first."
    )
    margin: float = Field(0, ge=0, description="An interval inside ±margin is `same`. One point is 0.01.")
    max_seeds: int = Field(20, ge=2, le=500, description="The most seeds that a setting gets.")
    step: int = Field(
        1, ge=1, description="Seeds added at a time. More keep a cluster busy; no verdict changes."
    )


class TuneConfig(Section):
    """The keys of `tune` that are no axes."""

    metric: str | None = None
    mode: Literal["max", "min"] | None = None
    task: str | None = None
    seeds: int = Field(1, ge=1, le=1000)
    samples: int = Field(10, ge=1)


def _baselines(value: Any) -> bool | tuple[str, ...]:
    with suppress(ValueError):
        return TypeAdapter(bool).validate_python(value)
    names = tuple(map(str, as_items(value)))
    for name in set(names) - set(BASELINES):
        raise unknown("control", name, [*BASELINES, "true", "false"])
    return names


class Layer(Section):
    """The keys of a sweep, or of one of its presets."""

    base: dict[str, Any] | None = Field(None, description="Settings of every trial, nested or dotted.")
    grid: dict[str, Any] | None = Field(None, description="Key: list of values. Every combination runs.")
    sample: dict[str, Any] | None = Field(
        None,
        description="Key: `{uniform: [a, b]}`, `loguniform`, `integer` or `loginteger`, with a step if you add a third "
        "number; or `{choice: […]}`; or `{sample_from: module:function}`.",
    )
    samples: int | None = Field(
        None, ge=1, description="Draws from the sampled axes, without a search; 10 if unset."
    )
    arms: dict[str, dict[str, Any]] | None = Field(
        None, description="Name: settings. Alternatives that differ in several keys; the `arm` column."
    )
    variables: dict[str, Any] | None = Field(
        None, description="Name: text that replaces `${name}` in any value. `--set name=…` changes it."
    )
    seeds: int | list[int] | None = Field(
        None, description="How many seeds, counting from `seed`; or a list."
    )
    control: Annotated[bool | tuple[str, ...], PlainValidator(_baselines)] | None = Field(
        None,
        description="`true` adds a control for each encoder, data set and seed: the encoder before training. "
        "`[untrained, pixels]` also adds one trial of `encoder.name=pixels` for each data set.",
    )
    search: SearchConfig | None = None
    ablate: dict[str, dict[str, Any]] | None = Field(
        None,
        description="Name: a change to `base`. Each is an arm, beside the arm `base`. See [Ablations](ablations.md).",
    )
    tune: dict[str, Any] | None = Field(
        None,
        description="Key: values, or a range. Each setting gets its own best, on validation images and other seeds. "
        "Also `seeds` (1), `samples` (10), and `metric`, `mode` and `task` (those of `decide`).",
    )
    decide: DecideConfig | None = None
