"""What every config is made of: frozen sections, and the value types that name outside inputs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
)

from mi_ray.errors import unknown
from mi_ray.plugins import Plugin, is_plugin


class Section(BaseModel):
    """A group of settings. A released default never changes: trial ids leave defaults out."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("should not be true or false (YAML reads yes, no, on and off as those)")
        return value


@dataclass(frozen=True)
class DataFacts:
    """What a config may need to know about a data set before a trial starts."""

    side: int  # 0 for vectors or text
    n_train: int
    largest_class: dict[str, int]  # task -> training images in its largest class; the main task is first
    n_classes: int = 0  # of the main task, among the training items
    sizes: dict[str, int] = field(default_factory=dict)  # split -> items
    not_classes: tuple[str, ...] = ()  # the tasks whose labels are measurements, or several an image


class TrialConfig(Section):
    """The settings of one trial, of any kind. The methods tell the runner what it needs to plan."""

    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the weights, the batches and the measures.")

    def versions(self) -> dict[str, int]:
        """A stored trial with other versions is run again. Raise one when a result is corrected."""
        return {"trial": 1}

    def fitted_to(self, facts: Mapping[str, DataFacts]) -> Sequence[Self]:
        """The trials that this stands for, given each data section's facts. Refuses what the data lacks."""
        return [self]

    def shared_part(self) -> "TrialConfig | None":
        """The settings of a costly stage whose product other trials can use."""
        return None

    def control(self) -> Self | None:
        """The untrained trial that this one is compared with."""
        return None

    def on_pixels(self) -> Self | None:
        """The trial that measures the images themselves."""
        return None

    @property
    def is_control(self) -> bool:
        return False

    @property
    def trains_with_plugins(self) -> bool:
        """If so, users' modules are imported anew for this trial."""
        return False

    def gpu_gib(self, facts: Mapping[str, DataFacts]) -> float:
        """A generous guess at the GPU memory needed. Too low a guess only costs a retry."""
        return 3.0


class FromFile(str):
    """Text read from a sweep file. As a path or a plug-in, it is relative to that file's folder."""

    folder: Path

    @classmethod
    def at(cls, text: str, folder: Path) -> "FromFile":
        value = cls(text)
        value.folder = folder
        return value


def _folder_of(value: object) -> Path:
    return value.folder if isinstance(value, FromFile) else Path.cwd()


def absolute_path(value: Any) -> Path:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or value == "":
        raise ValueError("should be the path of a file or folder")
    return Path(os.path.abspath(_folder_of(value) / Path(str(value)).expanduser()))


def name_or_plugin(value: Any) -> str:
    """A built-in name stays text; `module:function`, or a function itself, becomes a `Plugin`."""
    if isinstance(value, Plugin):
        return value
    if callable(value):
        return Plugin.of(value)
    if not isinstance(value, str):
        raise ValueError("should be a name or module:function")
    return Plugin.located(value, _folder_of(value)) if is_plugin(value) else str(value)


def one_of(what: str, names: Any, plugins: bool = False) -> Any:
    """An annotation for text that must be a key of a registry (or, if allowed, a plug-in)."""

    def check(value: Any) -> str:
        name = name_or_plugin(value) if plugins else str(value)
        if not isinstance(name, Plugin) and name not in names:
            raise unknown(what, name, names)
        return name

    return PlainValidator(check)


def as_items(value: Any) -> Any:
    if isinstance(value, str):
        items = [item.strip() for item in re.split("[,+]", value) if item.strip()]
        return [FromFile.at(item, _folder_of(value)) for item in items]
    return value if isinstance(value, list | tuple) else [value]


# Every `Path` in a config is fingerprinted for the trial's id, and sent to nodes that lack it.
InputPath = Annotated[Path, BeforeValidator(absolute_path)]
AS_TEXT = PlainSerializer(str, return_type=str)
# Lets a list be written `a,b` in --set, or `a+b` as one value of a --grid axis.
LISTED = BeforeValidator(as_items)
Precision = Literal["auto", "float32", "bfloat16"]
