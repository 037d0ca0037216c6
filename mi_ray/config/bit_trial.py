"""The settings of a trial that trains a bit channel and then masks its bits."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mi_ray.config.base import LISTED, DataFacts, Precision, Section, TrialConfig, as_items
from mi_ray.config.data import DataConfig, data_keys
from mi_ray.config.measures import MEASURES
from mi_ray.errors import InputError

SIDE = 32
SMALLEST_SIDE = 9  # three unpadded convolutions leave one pixel of this
QUARTER = 0.25  # the share of masked bits in the paper's tables


class GameNetwork(Section):
    channels: int = Field(64, ge=1, le=1024, description="Channels of each convolution.")
    noise: float = Field(0.5, ge=0, description="Deviation of the noise on the code's logits, in training.")
    sharpness: float = Field(1.0, gt=0, description="Multiplies the noisy logits before the sigmoid: T.")
    dropout: float = Field(0.1, ge=0, lt=1, description="In the distinguisher's transformer.")


class GameTraining(Section):
    epochs: int = Field(10, ge=1, description="Passes over the training images; each is a target in each.")
    batch_size: int = Field(64, ge=2, le=4096, description="Images per step; at least `k`.")
    games_per_image: int = Field(
        1, ge=1, le=64, description="Games of a step in which an image is the target."
    )
    lr: float = Field(0.001, gt=0, description="Adam's learning rate.")
    schedule: Literal["constant", "decay"] = Field(
        "constant", description="`decay` warms up over 5% of the steps, then falls in a line to 0."
    )
    augment: Literal["paper", "code", "none"] = Field(
        "paper",
        description="`paper`: rotation 0.1 rad, contrast 10%. `code`, as the authors' code: 36° and 20%. "
        "Both shift and zoom by 10%.",
    )
    precision: Precision = Field(
        "auto", description="Of training. `auto` is bfloat16 where the hardware has it."
    )
    compile: bool = Field(False, description="Use `torch.compile` (with CUDA graphs on a GPU).")


class Masking(Section):
    fractions: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], LISTED] = Field(
        tuple(eighths / 8 for eighths in range(1, 9)),
        max_length=512,
        description="Shares of the bits to mask. 0.25 is always added.",
    )
    fill: float = Field(0.5, ge=0, le=1, description="What the distinguisher reads in place of a masked bit.")
    entropy_from: Literal["validation", "evaluated"] = Field(
        "validation",
        description="Rank the bits on the validation images, or on each evaluated set (authors' code).",
    )
    games: int = Field(2000, ge=1, le=1_000_000, description="Games behind each accuracy.")
    images: int = Field(10_000, ge=2, le=1_000_000, description="Most images evaluated of each set.")

    @field_validator("fractions")
    @classmethod
    def _with_a_quarter(cls, fractions: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted({*fractions, QUARTER}))


class CodeCritic(Section):
    sets: Literal["all", "training", "none"] = Field(
        "all", description="Which labelled sets get the code's same-class MI under each 25% mask."
    )
    batch_size: int = Field(256, ge=2, le=8192, description="Pairs per batch, K. MI cannot exceed log(2K−1).")
    steps: int | None = Field(None, ge=1, description="Most steps of each critic. Unset: as `class_mi`.")


def _name_of(source: object) -> str:
    return PurePath(str(source)).stem or str(source)


def _data_settings(value: Any, size: Any, default_name: str) -> Any:
    """A data section, which may be given as a source's name or a path, with its size filled in."""
    if isinstance(value, DataConfig):
        return value if value.size else value.model_copy(update={"size": size})
    keys = data_keys(value)
    return {"name": default_name, **keys, "size": keys.get("size") or size}


def _by_name(sets: Any) -> Any:
    """Several sets may be written `a,b`, or as a list; each is then named after its source or path."""
    if isinstance(sets, Mapping):
        return sets
    sets = [] if sets is None else as_items(sets)
    named = {_name_of(source): source for source in sets if not isinstance(source, Mapping | DataConfig)}
    if len(named) < len(sets):
        raise ValueError("each shifted set needs a name of its own. Give them as shifted.NAME=PATH")
    return named


class BitTraining(TrialConfig):
    """Everything that decides the trained weights."""

    code_length: int = Field(64, ge=1, le=4096, description="Bits in the code.")
    k: int = Field(5, ge=2, le=256, description="Candidates in a game, the target included.")
    data: DataConfig = DataConfig(name="photos", size=SIDE)
    network: GameNetwork = GameNetwork()
    train: GameTraining = GameTraining()

    def versions(self) -> dict[str, int]:
        return {"training": 1}


class BitTrial(BitTraining):
    data_label: str = Field(
        "photos", description="The training set's name in the results. Unset: from its source or path."
    )
    shifted: dict[str, DataConfig] = Field(
        {}, description="The unfamiliar sets, by name: each a source, a path, `data` keys, or `none`."
    )
    convergence: Literal["paper", "code", "none"] = Field(
        "paper",
        description="Which trials the report keeps. `paper`: the loss fell by 80%. `code`, as the authors' "
        "code: it is 20% below that of random guesses. `none`: all.",
    )
    mask: Masking = Masking()
    critic: CodeCritic = CodeCritic()

    @model_validator(mode="before")
    @classmethod
    def _sets_in_short(cls, settings: Any) -> Any:
        """Fills in the sets' names, and gives them all the training images' size."""
        if not isinstance(settings, dict):
            return settings
        data = _data_settings(settings.get("data", {}), SIDE, "photos")
        keys = dict(data)
        shifted = {
            str(name): _data_settings(value, keys["size"], str(name))
            for name, value in _by_name(settings.get("shifted")).items()
            if value is not None and value != "none"
        }
        label = _name_of(keys["path"]) if keys["name"] == "images" and keys.get("path") else str(keys["name"])
        label = str(settings.get("data_label") or label)
        return {**settings, "data": data, "shifted": shifted, "data_label": label}

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        side = self.data.size or SIDE
        if side < SMALLEST_SIDE:
            raise ValueError(f"data.size={side} is too small for the encoder. Use {SMALLEST_SIDE} or more")
        for key, count in (("train.batch_size", self.train.batch_size), ("mask.images", self.mask.images)):
            if count < self.k:
                raise ValueError(f"{key}={count} cannot fill a game of k={self.k}. Raise it, or lower k")
        for name, data in self.shifted.items():
            if data.size != side:
                raise ValueError(f"shifted.{name}.size differs from data.size={side}. Leave it unset")
        if self.data_label in self.shifted:
            raise ValueError(
                f"{self.data_label!r} names both the training set and a shifted set. "
                f"Set shifted.{self.data_label}=none, or choose another data_label"
            )
        return self

    def versions(self) -> dict[str, int]:
        measures = {name: MEASURES[name].version for name in ("mi_class", "mi_label", "mi_label_linear")}
        return super().versions() | {"masking": 1} | measures

    def fitted_to(self, facts: Mapping[str, DataFacts]) -> Sequence[Self]:
        # No shifted image is trained on, so all its splits can be played.
        counts = {f"the {split} split of data": count for split, count in facts["data"].sizes.items()}
        counts |= {key: sum(each.sizes.values()) for key, each in facts.items() if key != "data"}
        for where, count in counts.items():
            if count < self.k:
                raise InputError(f"k={self.k} needs that many images, and {where} has {count}. Lower k.")
        return [self]

    def shared_part(self) -> BitTraining:
        return BitTraining.model_construct(**{name: getattr(self, name) for name in BitTraining.model_fields})

    def gpu_gib(self, facts: Mapping[str, DataFacts]) -> float:
        # In floats: both networks' activations, their last layers with Adam's state, and the transformer's.
        maps = facts["data"].side ** 2 * self.network.channels
        tokens = self.train.batch_size * self.train.games_per_image * self.k
        floats = maps * (8 * self.train.batch_size + (self.code_length + 128) / 3) + 6000 * tokens
        return 2.0 + 4 * floats / 2**30
