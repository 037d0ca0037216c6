"""Each built-in method's arguments, and the settings that it trains well with. Imports no torch."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

Width = Annotated[int, Field(ge=2, le=65536)]
HeadHidden = Annotated[Width, Field(description="Width of the head's hidden layers.")]
HeadDim = Annotated[Width, Field(description="Width of the head's output.")]
HeadLayers = Annotated[int, Field(ge=0, le=16, description="The head's linear layers; 0 for no head.")]
HeadNorm = Annotated[
    Literal["none", "hidden", "all"], Field(description="BatchNorm after `none`, `hidden` or `all` of them.")
]
Temperature = Annotated[float, Field(gt=0, description="Divides the cosine similarity.")]
Momentum = Annotated[float, Field(ge=0, le=1, description="The teacher's, at the first step.")]
FinalMomentum = Annotated[float, Field(ge=0, le=1, description="The teacher's, at the last step.")]
PredictorHidden = Annotated[Width, Field(description="Width of the predictor's hidden layer.")]

MILD_CROPS = {"augment.crop_scale": 0.2}
# BYOL's views, which most later methods took over.
ASYMMETRIC = MILD_CROPS | {"augment.jitter_saturation": 0.5, "views.2.solarize_probability": 0.2}


class MethodArguments(BaseModel):
    """The keys under `method`. A trial's id holds all that are not None, so one that is added later starts so."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    defaults: ClassVar[Mapping[str, Any]] = {}
    needs_labels: ClassVar[bool] = False
    fewest_views: ClassVar[int] = 2


class HeadArguments(MethodArguments):
    head_hidden: HeadHidden = 256
    head_dim: HeadDim = 128
    head_layers: HeadLayers = 2
    head_norm: HeadNorm = "hidden"
    head_widths: tuple[Width, ...] | None = Field(
        None, description="Each layer's width, in place of `head_hidden`, `head_dim` and `head_layers`."
    )

    def widths(self, inputs: int) -> list[int]:
        """Of the head's input and of each of its layers."""
        if self.head_widths is not None:
            return [inputs, *self.head_widths]
        return [inputs, *[self.head_hidden] * (self.head_layers - 1), self.head_dim][: self.head_layers + 1]


class SimCLRArguments(HeadArguments):
    defaults = MILD_CROPS

    temperature: Temperature = 0.2


class SupConArguments(HeadArguments):
    defaults = MILD_CROPS
    needs_labels = True

    temperature: Temperature = 0.1


class MoCoArguments(HeadArguments):
    defaults = MILD_CROPS

    temperature: Temperature = 0.2
    queue: int = Field(1024, ge=1, le=2**20, description="Earlier keys that serve as negatives.")
    momentum: Momentum = 0.99
    final_momentum: FinalMomentum = 0.99


class BYOLArguments(HeadArguments):
    defaults = ASYMMETRIC | {"train.lr": 0.002}

    head_hidden: HeadHidden = 512
    predictor_hidden: PredictorHidden = 512
    momentum: Momentum = 0.95
    final_momentum: FinalMomentum = 1.0


class SimSiamArguments(HeadArguments):
    defaults = MILD_CROPS

    head_dim: HeadDim = 256
    head_norm: HeadNorm = "all"
    predictor_hidden: PredictorHidden = 128


class BarlowTwinsArguments(HeadArguments):
    defaults = ASYMMETRIC

    head_dim: HeadDim = 256
    redundancy: float = Field(0.02, ge=0, description="Weight of the correlations off the diagonal.")
    scale: float = Field(0.1, gt=0, description="Multiplies the whole loss.")


class VICRegArguments(HeadArguments):
    # Its loss starts in the tens, and its gradient grows with the cube of the outputs: plain SGD diverges.
    defaults = MILD_CROPS | {"train.clip_gradients": 3.0}

    head_dim: HeadDim = 256
    invariance: float = Field(25.0, ge=0, description="Weight of the distance between two views.")
    variance: float = Field(25.0, ge=0, description="Weight of the hinge on each deviation; mean over views.")
    covariance: float = Field(1.0, ge=0, description="Weight of the covariances; summed over views.")


class DINOArguments(HeadArguments):
    defaults = MILD_CROPS | {
        "train.lr": 0.002,
        "train.clip_gradients": 3.0,
        "views": [{"count": 2}, {"count": 2, "size": 0.5, "crop_scale": 0.1, "crop_max": 0.4}],
    }

    head_dim: HeadDim = 64
    prototypes: int = Field(256, ge=2, le=2**20, description="Outputs after the head.")
    temperature: Temperature = 0.1
    teacher_temperature: float = Field(0.04, gt=0, description="Sharpens the teacher's outputs.")
    centre_momentum: float = Field(0.9, ge=0, le=1, description="Of the mean that is taken from them.")
    frozen_prototypes: float = Field(0.02, ge=0, le=1, description="Share of the steps before they learn.")
    momentum: Momentum = 0.98
    final_momentum: FinalMomentum = 1.0


class SupervisedArguments(MethodArguments):
    defaults = {"views": 1, "augment": {"crop_scale": 0.4, "jitter": 0, "grey_probability": 0}}
    needs_labels = True
    fewest_views = 1

    label_smoothing: float = Field(
        0.0, ge=0, lt=1, description="Share of the target spread over all classes."
    )


# name -> (its class, its arguments)
METHODS: dict[str, tuple[str, type[MethodArguments]]] = {
    "simclr": ("mi_ray.methods.simclr:SimCLR", SimCLRArguments),
    "moco": ("mi_ray.methods.moco:MoCo", MoCoArguments),
    "byol": ("mi_ray.methods.byol:BYOL", BYOLArguments),
    "simsiam": ("mi_ray.methods.simsiam:SimSiam", SimSiamArguments),
    "barlow_twins": ("mi_ray.methods.barlow_twins:BarlowTwins", BarlowTwinsArguments),
    "vicreg": ("mi_ray.methods.vicreg:VICReg", VICRegArguments),
    "dino": ("mi_ray.methods.dino:DINO", DINOArguments),
    "supcon": ("mi_ray.methods.supcon:SupCon", SupConArguments),
    "supervised": ("mi_ray.methods.supervised:Supervised", SupervisedArguments),
}
