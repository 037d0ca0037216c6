"""How a view is made from an image. The defaults are SimCLR's for CIFAR-10."""

from typing import Annotated

from pydantic import Field

from mi_ray.config.base import AS_TEXT, Section, one_of


class AugmentConfig(Section):
    crop_scale: float = Field(0.08, gt=0, le=1, description="Smallest share of the area that a crop keeps.")
    flip_probability: float = Field(0.5, ge=0, le=1, description="Chance of a left-right flip.")
    jitter: float = Field(
        0.5, ge=0, le=10, description="Colour strength s: brightness, contrast and saturation 0.8s, hue 0.2s."
    )
    jitter_probability: float = Field(0.8, ge=0, le=1, description="Chance of colour jitter.")
    grey_probability: float = Field(0.2, ge=0, le=1, description="Chance of turning grey.")
    blur_kernel: int = Field(0, ge=0, description="Width of the Gaussian blur in pixels; 0 for none.")
    blur_probability: float = Field(0.5, ge=0, le=1, description="Chance of blur, if there is a kernel.")
    custom: Annotated[str, one_of("plug-in (module:function)", (), plugins=True), AS_TEXT] | None = Field(
        None, description="`module:function`, applied to the batch after the steps above."
    )
