"""The settings of a trial that runs one estimator on data whose MI is known."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from mi_ray.config import capacity
from mi_ray.config.base import (
    AS_TEXT,
    LISTED,
    DataFacts,
    InputPath,
    Precision,
    Section,
    TrialConfig,
    absolute_path,
    one_of,
)
from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.estimator_names import CLASSICAL_NAMES, CRITIC_NAMES, ESTIMATOR_NAMES, trained_alike
from mi_ray.errors import InputError

DOMAINS = ("gaussian", "image", "text", "mixed")
FLOW_NAMES = ("maf", "realnvp", "irevnet")


def _name_or_folder(value: Any) -> str | Path:
    folder = absolute_path(value)
    return folder if (folder / "config.json").is_file() else str(value)


class KnownMIConfig(Section):
    domain: Annotated[str, one_of("domain", DOMAINS), AS_TEXT] = Field(
        "gaussian",
        description="`gaussian`; `image` (mosaics); `text` (labelled vectors, end to end); "
        "`mixed` (x is an image, y is text).",
    )
    sources: int = Field(
        10, ge=1, le=1024, description="Independent Gaussian pairs, or class labels, shared."
    )
    images: DataConfig | None = Field(
        None, description="Labelled images for the tiles. Unset: scikit-learn's digits 0 and 1."
    )
    side: int = Field(64, ge=4, le=1024, description="A mosaic's height in pixels.")
    width: int | None = Field(None, ge=4, le=1024, description="A mosaic's width. Unset: `side`.")
    channels: Annotated[Literal[1, 3], BeforeValidator(int)] = Field(
        1, description="3 spreads the tiles over red, green and blue."
    )
    nuisance: float = Field(0.0, ge=0, le=1, description="η, the strength of the backgrounds.")
    backgrounds: DataConfig | None = Field(
        None, description="The backgrounds. Unset: scikit-learn's photographs."
    )
    text: InputPath | None = Field(
        None,
        description="A file with `embeddings` and `labels`, or a table with a `label` column and either "
        "numbers or a `text` column.",
    )
    text_model: Annotated[str | Path, PlainValidator(_name_or_folder), AS_TEXT] = Field(
        "google-bert/bert-base-uncased",
        description="The Hugging Face id or folder that embeds a `text` column.",
    )

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.width or self.side

    @property
    def tiles(self) -> int:
        """In each channel of a mosaic."""
        return -(-self.sources // self.channels)

    @property
    def has_images(self) -> bool:
        return self.domain in ("image", "mixed")

    @property
    def has_text(self) -> bool:
        return self.domain in ("text", "mixed")

    @model_validator(mode="after")
    def _has_what_the_domain_needs(self) -> Self:
        if self.has_text and self.text is None:
            raise ValueError(f"the {self.domain} domain needs a file. Set data.text=PATH")
        if self.nuisance and not self.has_images:
            raise ValueError(f"the {self.domain} domain has no backgrounds. Set data.nuisance=0")
        if self.has_images:
            capacity.tile_size(self.tiles, *self.size)
        return self

    def check_reaches(self, bits: float, facts: Mapping[str, DataFacts] | None = None) -> None:
        """A set that `facts` does not describe is checked when the trial opens it."""
        counts = [2] if self.has_images and self.images is None else []
        used = ["data.images"] * self.has_images + ["data.text"] * self.has_text
        counts += [facts[key].n_classes for key in used if facts and key in facts]
        if min(counts, default=2) < 2:
            raise InputError("data.images needs labels of two classes or more. Check its path and classes.")
        if counts:
            capacity.check_same_classes(counts[0], counts[-1])
        if counts or self.domain == "gaussian":
            capacity.check_level(bits, self.sources, counts[0] if counts else None)


class StaircaseConfig(Section):
    bits: Annotated[tuple[Annotated[float, Field(ge=0, le=1000)], ...], LISTED] = Field(
        (2.0, 4.0, 6.0, 8.0, 10.0), min_length=1, max_length=100, description="The true MI of each level."
    )
    steps: int = Field(4000, ge=4, le=10_000_000, description="Steps at each level, each on a fresh batch.")


class BenchmarkCriticConfig(Section):
    name: Annotated[str, one_of("critic", (*CRITIC_NAMES, "none")), AS_TEXT] = Field(
        "joint",
        description="`inner`, `bilinear`, `separable` or `joint`. KSG and Gaussian trials show `none`.",
    )
    depth: int = Field(2, ge=1, le=64, description="Hidden layers of a separable or joint critic.")
    width: int = Field(256, ge=1, le=16384, description="Units in each hidden layer.")
    batch_size: int = Field(64, ge=2, le=8192, description="Pairs per step, K.")
    lr: float = Field(0.0005, gt=0, description="Adam's learning rate.")
    centre: bool = Field(False, description="Subtract each input's mean. The MI stays; learning is faster.")
    precision: Precision = Field(
        "float32", description="Of the critic. `auto` is bfloat16 where the hardware has it."
    )
    compile: bool = Field(False, description="Use `torch.compile` (with CUDA graphs on a GPU).")


class ClassicalConfig(Section):
    rows: int = Field(2000, ge=16, le=1_000_000, description="KSG and Gaussian: fresh pairs per estimate.")
    repeats: int = Field(8, ge=2, le=10_000, description="KSG and Gaussian: estimates at each level.")


class ClassifierConfig(Section):
    steps: int = Field(2000, ge=1, description="Cross-entropy steps that teach the encoder the sources.")
    batch_size: int = Field(64, ge=2, le=65536, description="Mosaics per step.")
    lr: float = Field(0.003, gt=0, description="Adam's peak learning rate.")


class EstimatorTrial(TrialConfig):
    estimator: Annotated[str, one_of("estimator", ESTIMATOR_NAMES), AS_TEXT] = Field(
        "infonce", description=", ".join(f"`{name}`" for name in ESTIMATOR_NAMES) + "."
    )
    data: KnownMIConfig = KnownMIConfig()
    staircase: StaircaseConfig = StaircaseConfig()
    critic: BenchmarkCriticConfig = BenchmarkCriticConfig()
    classical: ClassicalConfig = ClassicalConfig()
    through: Annotated[str, one_of("network", ("none", *FLOW_NAMES, "encoder")), AS_TEXT] = Field(
        "none",
        description="What x and y pass through first: `none`; a random invertible network (`maf`, "
        "`realnvp`, `irevnet`); or `encoder`, trained to name the sources.",
    )
    encoder: EncoderConfig = EncoderConfig()
    classifier: ClassifierConfig = ClassifierConfig()

    @model_validator(mode="after")
    def _parts_suit_each_other(self) -> Self:
        if self.critic.name == "none" and self.estimator not in CLASSICAL_NAMES:
            raise ValueError(f"{self.estimator} needs a critic. Set critic.name=joint")
        if self.through == "encoder" and (self.data.domain != "image" or self.data.width is not None):
            raise ValueError("through=encoder needs square images. Set data.domain=image, and no data.width")
        return self

    def fitted_to(self, facts: Mapping[str, DataFacts]) -> Sequence[Self]:
        """Settings that this trial does not read are put back to their defaults, so it runs only once."""
        self.data.check_reaches(max(self.staircase.bits), facts)
        unread: dict[str, Section] = {"classical": ClassicalConfig()}
        if self.estimator in CLASSICAL_NAMES:
            unread = {"critic": BenchmarkCriticConfig(name="none")}
        if self.through != "encoder":
            unread |= {"encoder": EncoderConfig(), "classifier": ClassifierConfig()}
        return [self.model_copy(update=unread)]

    def shared_part(self) -> "EstimatorTrial | None":
        """A trained encoder serves every estimator and layer; a critic serves all that train alike."""
        if self.through != "encoder":
            first, *others = trained_alike(self.estimator)
            return self.model_copy(update={"estimator": first}) if others else None
        return EstimatorTrial(seed=self.seed).model_copy(
            update={
                "data": self.data,
                "encoder": self.encoder.model_copy(update={"layer": None}),
                "classifier": self.classifier,
            }
        )
