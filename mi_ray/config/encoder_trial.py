"""The settings of a trial that trains an encoder, freezes it and measures it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import AS_TEXT, DataFacts, Precision, Section, TrialConfig, one_of
from mi_ray.config.data import DataConfig, data_keys
from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.errors import InputError, unknown

LOSSES = {
    "infonce": "mi_ray.training.losses:InfoNCE",
    "byol": "mi_ray.training.losses:BYOL",
    "vicreg": "mi_ray.training.losses:VICReg",
}


class TrainConfig(Section):
    pairing: str = Field(
        "simclr",
        description="`simclr`, `class`, `class:TASK`, `supcon` or `supcon:TASK`. "
        "`class:*` is one trial per task. Controls have `none`.",
    )
    loss: Annotated[str, one_of("loss", LOSSES, plugins=True), AS_TEXT] = Field(
        "infonce", description="`infonce`, `byol`, `vicreg` or `module:function`."
    )
    epochs: int = Field(10, ge=0, description="Passes over the training images; 0 trains nothing.")
    batch_size: int = Field(64, ge=2, le=65536, description="Pairs per step, K.")
    temperature: float = Field(0.2, gt=0, description="Divides the cosine similarity.")
    optimizer: Annotated[str, one_of("optimizer", ("adamw", "sgd", "lars")), AS_TEXT] = Field(
        "adamw", description="`adamw`, `sgd` or `lars`; the last two with momentum 0.9."
    )
    lr: float = Field(0.005, gt=0, description="Peak learning rate.")
    lr_rule: Literal["fixed", "sqrt", "linear"] = Field(
        "fixed", description="Scales `lr` by (batch_size / 64) to the power 0, ½ or 1."
    )
    weight_decay: float = Field(1e-4, ge=0, description="Not applied to biases and normalisation layers.")
    warmup: float = Field(0.05, ge=0, le=1, description="Share of the steps with a linear warm-up.")
    head_hidden: int = Field(128, ge=2, description="Width of the projection head's hidden layer.")
    head_dim: int = Field(64, ge=2, description="Width of the projection head's output.")
    precision: Precision = Field(
        "auto", description="Of the network. `auto` is bfloat16 where the hardware has it."
    )
    compile: bool = Field(False, description="Use `torch.compile` (with CUDA graphs on a GPU).")

    @field_validator("pairing")
    @classmethod
    def _known_pairing(cls, pairing: str) -> str:
        if pairing not in ("simclr", "none") and pairing.partition(":")[0] not in ("class", "supcon"):
            raise unknown("pairing", pairing, ["simclr", "class", "class:TASK", "supcon"])
        return pairing

    @model_validator(mode="after")
    def _pairing_fits(self) -> Self:
        if self.pairing == "none" and self.epochs:
            raise ValueError(
                "the pairing `none` is for untrained controls. Set train.epochs=0, or use simclr"
            )
        if self.method == "supcon" and self.loss in ("byol", "vicreg"):
            raise ValueError(
                f"{self.loss} cannot use SupCon's positives. Set train.pairing to simclr or class"
            )
        return self

    @property
    def method(self) -> str:
        return self.pairing.partition(":")[0]

    def task_among(self, tasks: Sequence[str]) -> str | None:
        """The task whose labels make the pairs."""
        if self.method in ("simclr", "none"):
            return None
        if not tasks:
            raise InputError(f"train.pairing={self.pairing} needs labels, and the data has none. Use simclr.")
        task = self.pairing.partition(":")[2] or tasks[0]
        if task not in tasks:
            raise InputError(f"train.pairing={self.pairing}: {unknown('task', task, tasks)}")
        return task


class EncoderTraining(TrialConfig):
    """Everything that decides the trained weights."""

    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig()
    train: TrainConfig = TrainConfig()
    augment: AugmentConfig = Field(AugmentConfig(), description="The views that training sees.")
    negatives: DataConfig | None = Field(
        None,
        description="Images to use as negatives: a source's name, a path, or keys. Keys without a `name` or "
        "`path` are changes to `data`. Unset or `none`: the batch itself.",
    )

    @model_validator(mode="before")
    @classmethod
    def _negatives_in_short(cls, settings: Any) -> Any:
        """`negatives` may be a source's name or a path; keys without a name are changes to `data`."""
        if not isinstance(settings, dict) or isinstance(negatives := settings.get("negatives"), DataConfig):
            return settings
        data = dict(settings["data"]) if isinstance(settings.get("data"), Mapping | DataConfig) else {}
        if negatives is None or negatives == "none":
            return {**settings, "negatives": None}
        negatives = data_keys(negatives)
        inherited = {"size": data.get("size")} if "name" in negatives else data
        return {**settings, "negatives": {**inherited, **negatives}}

    @model_validator(mode="after")
    def _negatives_are_used(self) -> Self:
        if self.negatives is not None and (self.train.loss != "infonce" or self.train.method == "supcon"):
            raise ValueError("`negatives` needs train.loss=infonce, and the pairing simclr or class")
        return self

    def versions(self) -> dict[str, int]:
        return {"training": 1}


class EncoderTrial(EncoderTraining):
    critic: CriticConfig = CriticConfig()
    measure: MeasureConfig = MeasureConfig()

    def versions(self) -> dict[str, int]:
        measures = {name: measure.version for name, measure in self.measure.chosen.items()}
        return super().versions() | {"features": 1} | measures

    def fitted_to(self, facts: Mapping[str, DataFacts]) -> Sequence[Self]:
        tasks = list(facts["data"].largest_class)
        self.measure.tasks_among(tasks)
        needs_labels = [each.needs_labels for each in self.measure.chosen.values() if each.columns]
        if not tasks and needs_labels and all(needs_labels) and not self.measure.custom:
            raise InputError(
                "These measures need labels, and the data has none. Use --set measure.only=null."
            )
        if self.train.pairing.endswith(":*") and tasks:
            each = [
                self.train.model_copy(update={"pairing": f"{self.train.method}:{task}"}) for task in tasks
            ]
            return [
                trial for train in each for trial in self.model_copy(update={"train": train}).fitted_to(facts)
            ]
        paired_on = self.train.task_among(tasks)
        if self.train.epochs and facts["data"].n_train < 2:
            raise InputError("Training needs at least 2 training images. Add images, or raise data.limit.")
        if paired_on and self.train.method == "class" and facts["data"].largest_class[paired_on] < 2:
            raise InputError(f"No class of task {paired_on!r} has two training images to pair. Use simclr.")
        return [self]

    def shared_part(self) -> EncoderTraining:
        settings = {name: getattr(self, name) for name in EncoderTraining.model_fields}
        settings["encoder"] = self.encoder.model_copy(update={"layer": None})
        return EncoderTraining.model_construct(**settings)

    def control(self) -> Self:
        untrained = {
            "train": TrainConfig(epochs=0, pairing="none"),
            "augment": AugmentConfig(),
            "negatives": None,
        }
        return self.model_copy(update=untrained)

    @property
    def is_control(self) -> bool:
        # Hub ids, weight tags, files and plug-ins all bring weights of their own.
        bare_architecture = self.encoder.weights is None and not set(str(self.encoder.name)) & set("/.:")
        return self.train.epochs == 0 and bare_architecture

    def gpu_gib(self, facts: Mapping[str, DataFacts]) -> float:
        # Activations kept for the backward pass, in KiB per input pixel. The small stem keeps 16× more.
        side, name = facts["data"].side, str(self.encoder.name)
        per_pixel = 0.5 if name.startswith("small_cnn") else 0.5 if name == "resnet18" else 2.0
        per_pixel *= 16 if side <= 64 and not name.startswith("small_cnn") else 1
        views = (4 if self.negatives else 2) * self.train.batch_size if self.train.epochs else 32
        return 2.0 + views * side**2 * per_pixel / 2**20
