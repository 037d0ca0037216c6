"""Which images a trial uses."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from mi_ray.config.base import AS_TEXT, LISTED, InputPath, Section, one_of

# name -> function(DataConfig) -> ImageSet
DATA_SOURCES = {
    "cdp": "mi_ray.data.cdp:open_cdp",
    "photos": "mi_ray.data.samples:open_photos",
    "digits": "mi_ray.data.samples:open_digits",
    "noise": "mi_ray.data.samples:open_noise",
    "images": "mi_ray.data.readers.own_images:open_own_images",
    "cifar10": "mi_ray.data.readers.public:open_cifar10",
    "cifar100": "mi_ray.data.readers.public:open_cifar100",
    "mnist": "mi_ray.data.readers.public:open_mnist",
    "imagenet100": "mi_ray.data.readers.public:open_imagenet100",
    "imagenet": "mi_ray.data.readers.public:open_imagenet",
    "prepared": "mi_ray.data.cache.building:open_prepared",
}
GENERATED = ("cdp", "photos", "digits", "noise")
FOLDER = "folder"  # in `data.group` and `data.labels`: the name of the folder that holds each image


def data_keys(value: Any) -> dict[str, Any]:
    """The keys of a data section that may be given in short, as a source's name or as a path of images."""
    if not isinstance(value, Mapping):
        value = {"name": value} if str(value) in DATA_SOURCES else {"path": value}
    return {"name": "images", **value} if value.get("path") else dict(value)


class DataConfig(Section):
    name: Annotated[str, one_of("data set", DATA_SOURCES), AS_TEXT] = Field(
        "cdp", description="The source: " + ", ".join(f"`{name}`" for name in DATA_SOURCES) + "."
    )
    path: InputPath | None = Field(None, description="Where the images are, for sources read from disk.")
    size: int | None = Field(
        None,
        ge=8,
        le=1024,
        description="Side in pixels. Unset: the images' own, at most 224; 32 if generated.",
    )
    crop: float = Field(1.0, ge=0.1, le=1, description="Share of the shorter side kept by the centre crop.")
    classes: Annotated[tuple[Annotated[int, Field(ge=0)], ...], LISTED] | None = Field(
        None, description="Keep only these class numbers (of the main task)."
    )
    labels: Annotated[tuple[Annotated[str, AS_TEXT], ...], LISTED] | None = Field(
        None, description="A table's label columns, the main task first. Unset: those that hold classes."
    )
    label_kind: Annotated[tuple[Literal["auto", "class", "measurement", "multi"], ...], LISTED] = Field(
        (),
        description="How to read each task's labels, in order: `class`, `measurement`, `multi` (several "
        "yes/no labels) or `auto`.",
    )
    group: Annotated[str, AS_TEXT] | None = Field(
        None, description="The column or array that names each image's patient, slide or video; or `folder`."
    )
    image_folder: Annotated[str, AS_TEXT] | None = Field(
        None, description="Where a table's images are, relative to it. Unset: beside it, at any depth."
    )
    bands: Annotated[tuple[Annotated[int, Field(ge=0)], ...], LISTED] | None = Field(
        None,
        min_length=1,
        max_length=3,
        description="The bands, from 0, to show as red, green and blue; or one.",
    )
    levels: Annotated[tuple[float, float], LISTED] | None = Field(
        None,
        description="The values that are black and white in images that are not 8-bit. Unset: from the set.",
    )
    limit: int | None = Field(None, ge=2, description="Keep at most this many images of each split.")
    skip_bad: bool = Field(False, description="Skip and count unreadable images, instead of refusing them.")
    seed: int = Field(0, ge=0, description="Seeds generated images and splits; the same for all trials.")
    n_train: int = Field(8192, ge=8, le=10_000_000, description="Generated sets: training images.")
    n_val: int = Field(1024, ge=8, le=1_000_000, description="Generated sets: validation images.")
    n_test: int = Field(2048, ge=8, le=1_000_000, description="Generated sets: test images.")
    digits: InputPath | None = Field(
        None, description="CDP: a torchvision MNIST root. Unset: scikit-learn's."
    )
    backgrounds: InputPath | None = Field(
        None, description="CDP: an image folder or `.npz`. Unset: scikit-learn's photographs."
    )
    glyphs: Annotated[tuple[Annotated[int, Field(ge=0, le=9)], ...], LISTED] = Field(
        (2, 3, 4, 5), min_length=2, description="CDP: the digits that are drawn."
    )
    difficulty: float = Field(
        0.0,
        ge=0,
        le=1,
        description="CDP: the chance of a decoy in each other quadrant. The digit also shrinks and moves more.",
    )

    def kind_of(self, position: int) -> str:
        """What `label_kind` says of the task at this position."""
        return self.label_kind[position] if position < len(self.label_kind) else "auto"

    @model_validator(mode="after")
    def _path_is_used(self) -> "DataConfig":
        if self.path is not None and self.name in GENERATED:
            raise ValueError(
                f"{self.name!r} is generated and reads no path. Set name=images to read that path"
            )
        if self.levels and self.levels[0] >= self.levels[1]:
            raise ValueError("data.levels is black, then white: the first must be the smaller")
        return self
