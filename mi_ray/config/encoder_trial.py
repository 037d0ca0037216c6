"""The settings of a trial that trains an encoder, freezes it and measures it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_serializer, model_validator

from mi_ray.config.augment import MAX_VIEWS, AugmentConfig, ViewConfig
from mi_ray.config.base import AS_TEXT, LISTED, DataFacts, Precision, Section, TrialConfig, one_of
from mi_ray.config.data import DataConfig, data_keys
from mi_ray.config.encoder import PIXELS, EncoderConfig
from mi_ray.config.gpu_memory import CUDA_BYTES, tensor_bytes
from mi_ray.config.idle_keys import warn_of_idle_keys
from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.config.method import MethodConfig, unused_keys, with_method_defaults
from mi_ray.config.resolve import parts_of
from mi_ray.errors import InputError, unknown
from mi_ray.plugins import Plugin

_OPTIONAL_SECTIONS = ("method", "views", "transfer")
LOSSES = {
    "infonce": "mi_ray.training.losses:InfoNCE",
    "byol": "mi_ray.training.losses:BYOLObjective",
    "vicreg": "mi_ray.training.losses:VICRegObjective",
}


class TrainConfig(Section):
    pairing: str = Field(
        "simclr",
        description="`simclr`, `class`, `class:TASK`, `supcon` or `supcon:TASK`. "
        "`class:*` is one trial per task. Controls have `none`.",
    )
    augment_class: bool = Field(False, description="With the pairing `class`: augment both images too.")
    loss: Annotated[str, one_of("loss", LOSSES, plugins=True), AS_TEXT] = Field(
        "infonce", description="Without `method.name`: `infonce`, `byol`, `vicreg` or `module:function`."
    )
    epochs: int = Field(10, ge=0, description="Passes over the training images; 0 trains nothing.")
    steps_per_epoch: int | None = Field(None, ge=1, description="An epoch's length, in place of one pass.")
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
    decay_all: bool = Field(False, description="Apply `weight_decay` to those too (not with LARS).")
    lars_trust: float = Field(0.001, gt=0, description="LARS: a step's length as a share of the weights'.")
    lars_clip: bool = Field(False, description="LARS: use that share as a layer's rate, but at most `lr`.")
    clip_gradients: float | None = Field(None, gt=0, description="Largest norm of the whole gradient.")
    freeze: Annotated[tuple[str, ...], LISTED] = Field(
        (), description="Layers that keep their weights and statistics. `..NAME` is all up to and with NAME."
    )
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
    method: MethodConfig | None = None
    train: TrainConfig = TrainConfig()
    augment: AugmentConfig = Field(AugmentConfig(), description="The views that training sees.")
    views: dict[str, ViewConfig] | None = Field(
        None,
        description="With `method.name`: how many, or a list. `views.N.KEY` changes the Nth entry: its "
        "`count`, its `size`, or any `augment` key.",
    )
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

    @model_validator(mode="before")
    @classmethod
    def _method_s_defaults(cls, settings: Any) -> Any:
        return with_method_defaults(settings) if isinstance(settings, dict) else settings

    @model_validator(mode="after")
    def _negatives_are_used(self) -> Self:
        is_infonce = self.method is None and self.train.loss == "infonce" and self.train.method != "supcon"
        if self.negatives is not None and not is_infonce:
            raise ValueError("`negatives` needs train.loss=infonce, and the pairing simclr or class")
        return self

    @model_validator(mode="after")
    def _views_can_be_made(self) -> Self:
        for number, view in (self.views or {}).items():
            if (own := view.over(self.augment)).crop_scale > own.crop_max:
                raise ValueError(
                    f"views.{number}: crop_scale={own.crop_scale} is above crop_max={own.crop_max}. Lower it"
                )
        if self.method and self.views and not self.method.fewest_views <= self.n_views <= MAX_VIEWS:
            raise ValueError(
                f"views: {self.method.name} takes {self.method.fewest_views} to {MAX_VIEWS}, not {self.n_views}"
            )
        return self

    @model_validator(mode="after")
    def _idle_keys_are_named(self) -> Self:
        views = [view.over(self.augment) for view in self.view_groups]
        warn_of_idle_keys(self.train, views, self.method, self.encoder)
        return self

    @model_serializer(mode="wrap")
    def _only_what_applies(self, dump: Any) -> dict[str, Any]:
        """A record must not say train.loss=infonce of a trial that ran BYOL."""
        keys = {name: part for name, part in dump(self).items() if part or name not in _OPTIONAL_SECTIONS}
        for section in keys.keys() & {"train", "augment"}:
            unused = unused_keys(self.method, section, keys[section])
            keys[section] = {name: value for name, value in keys[section].items() if name not in unused}
        for number, view in keys.get("views", {}).items():
            keys["views"][number] = {name: value for name, value in view.items() if value is not None}
        return keys

    @property
    def view_groups(self) -> list[ViewConfig]:
        return [view for view in self.views.values() if view.count] if self.views else [ViewConfig(count=2)]

    @property
    def n_views(self) -> int:
        return sum(view.count for view in self.view_groups)

    @property
    def is_own_loop(self) -> bool:
        return self.method is not None and self.method.is_loop

    @property
    def trains_with_plugins(self) -> bool:
        return bool(parts_of((self.method, self.train, self.augment, self.views), Plugin))

    def versions(self) -> dict[str, int]:
        # A loss that is a module or a class once kept its state between trials, and missed the temperature.
        if isinstance(loss := self.train.loss, Plugin) and not loss.is_function():
            return {"training": 1, "loss_module": 1 + ("temperature" in self.train.model_fields_set)}
        return {"training": 1}


class EncoderTrial(EncoderTraining):
    critic: CriticConfig = CriticConfig()
    measure: MeasureConfig = MeasureConfig()
    transfer: dict[str, DataConfig] | None = Field(
        None,
        description="`transfer.NAME`: another labelled set to measure on, as a source's name, a path, or "
        "`data` keys. Its rows have the task `NAME`, or `NAME:TASK`.",
    )

    @field_validator("transfer", mode="before")
    @classmethod
    def _transfer_in_short(cls, sets: Any) -> Any:
        if not isinstance(sets, Mapping | None) or {"name", "path"} & set(sets or ()):
            raise ValueError("should give each set a name, as in transfer.sketches=PATH")
        given = {name: keys for name, keys in (sets or {}).items() if keys is not None}
        return {
            n: keys if isinstance(keys, DataConfig) else data_keys(keys) for n, keys in given.items()
        } or None

    @model_validator(mode="after")
    def _own_loop_is_measured_at_its_end(self) -> Self:
        if self.is_own_loop and self.measure.every:
            raise ValueError("measure.every cannot look into your own loop. Call mi_ray.Monitor there")
        return self

    @property
    def measures_head(self) -> bool:
        return not self.is_own_loop and self.encoder.reads_head

    def transfer_tasks(self, name: str, tasks: Sequence[str]) -> dict[str, str]:
        """Each task of a transfer set that is measured -> its name in the results."""
        measured = tasks[:1] if self.measure.tasks == ("main",) else tasks
        return {task: name if len(tasks) == 1 else f"{name}:{task}" for task in measured}

    def versions(self) -> dict[str, int]:
        # Some checkpoints once loaded into the wrong network.
        return super().versions() | {"features": 1 + self.encoder.starts_from_file} | self.measure.versions()

    def fitted_to(self, facts: Mapping[str, DataFacts]) -> Sequence[Self]:
        tasks = list(facts["data"].largest_class)
        self.measure.tasks_among(tasks)
        needs_labels = [each.needs_labels for each in self.measure.chosen.values() if each.columns]
        if not tasks and needs_labels and all(needs_labels) and not self.measure.custom:
            raise InputError(
                "These measures need labels, and the data has none. Use --set measure.only=null."
            )
        for name in self.transfer or {}:
            if not (own := self.transfer_tasks(name, list(facts[f"transfer.{name}"].largest_class))):
                raise InputError(f"transfer.{name} has no labels. Give a labelled set.")
            if set(own.values()) & set(tasks):
                raise InputError(f"transfer.{name} has the name of one of the data's tasks. Rename it.")
        if self.encoder.name == PIXELS and (pixels := self.on_pixels()):
            return [pixels]  # there is nothing to train, so all ways of training are one trial
        if self.measures_head and self.train.epochs == 0:
            raise InputError(f"encoder.layer={self.encoder.layer} is made by training. Raise train.epochs.")
        of_classes = [task for task in tasks if task not in facts["data"].not_classes]
        if self.train.pairing.endswith(":*") and of_classes:
            each = [
                self.train.model_copy(update={"pairing": f"{self.train.method}:{task}"})
                for task in of_classes
            ]
            return [
                trial for train in each for trial in self.model_copy(update={"train": train}).fitted_to(facts)
            ]
        by_method = self.method is not None and self.method.needs_labels
        asker = f"method.name={self.method.name}" if self.method and by_method else None
        if asker and not tasks:
            raise InputError(f"{asker} needs labels, and the data has none. Use a method such as simclr.")
        paired_on = self.train.task_among(tasks)
        if paired_on and paired_on not in of_classes:
            other = f"train.pairing={self.train.method}:{of_classes[0]}" if of_classes else "simclr"
            raise InputError(
                f"{asker or f'train.pairing={self.train.pairing}'} needs classes, and the labels of "
                f"{paired_on!r} are measurements or several an image. Use {other}."
            )
        if paired_on and not facts["data"].largest_class[paired_on]:
            raise InputError(f"No training image has a label for task {paired_on!r}. Use simclr.")
        if self.train.epochs and facts["data"].n_train < 2:
            raise InputError("Training needs at least 2 training images. Add images, or raise data.limit.")
        if paired_on and self.train.method == "class" and facts["data"].largest_class[paired_on] < 2:
            raise InputError(f"No class of task {paired_on!r} has two training images to pair. Use simclr.")
        return [self]

    def shared_part(self) -> EncoderTraining:
        settings = {name: getattr(self, name) for name in EncoderTraining.model_fields}
        settings["encoder"] = self.encoder.model_copy(update={"layer": None})
        return EncoderTraining.model_construct(**settings)

    def control(self) -> Self | None:
        if self.is_own_loop and "name" not in self.encoder.model_fields_set:
            return None  # only the user knows which network their loop starts from
        untrained = {
            "encoder": self.encoder.model_copy(update={"layer": None} if self.measures_head else {}),
            "method": None,
            "views": None,
            "train": TrainConfig(epochs=0, pairing="none"),
            "augment": AugmentConfig(),
            "negatives": None,
        }
        return self.model_copy(update=untrained)

    def on_pixels(self) -> Self | None:
        return self.model_copy(update={"encoder": EncoderConfig(name=PIXELS)}).control()

    @property
    def is_control(self) -> bool:
        # Hub ids, weight tags, files and plug-ins all bring weights of their own.
        bare_architecture = self.encoder.weights is None and not set(str(self.encoder.name)) & set("/.:")
        return self.train.epochs == 0 and bare_architecture

    def gpu_gib(self, facts: Mapping[str, DataFacts]) -> float:
        return (CUDA_BYTES + tensor_bytes(self, facts)) / 2**30
