"""How a view is made from an image. The defaults are SimCLR's for CIFAR-10."""

from typing import Annotated, Any, Self

from pydantic import Field, create_model, model_validator

from mi_ray.config.base import AS_TEXT, Section, one_of

MAX_VIEWS = 64


class AugmentConfig(Section):
    crop_scale: float = Field(0.08, gt=0, le=1, description="Smallest share of the area that a crop keeps.")
    crop_max: float = Field(1.0, gt=0, le=1, description="Largest share of the area that a crop keeps.")
    flip_probability: float = Field(0.5, ge=0, le=1, description="Chance of a left-right flip.")
    jitter: float = Field(
        0.5, ge=0, le=10, description="Colour strength s: brightness, contrast and saturation 0.8s, hue 0.2s."
    )
    jitter_saturation: float = Field(1.0, ge=0, le=10, description="Multiplies the strength for saturation.")
    jitter_probability: float = Field(0.8, ge=0, le=1, description="Chance of colour jitter.")
    grey_probability: float = Field(0.2, ge=0, le=1, description="Chance of turning grey.")
    blur_kernel: int = Field(0, ge=0, description="Width of the Gaussian blur in pixels; 0 for none.")
    blur_probability: float = Field(0.5, ge=0, le=1, description="Chance of blur, if there is a kernel.")
    solarize_probability: float = Field(0.0, ge=0, le=1, description="Chance of inverting values above ½.")
    custom: Annotated[str, one_of("plug-in (module:function)", (), plugins=True), AS_TEXT] | None = Field(
        None, description="`module:function`, applied to the batch after the steps above."
    )

    @model_validator(mode="after")
    def _crops_exist(self) -> Self:
        if self.crop_scale > self.crop_max:
            raise ValueError(f"crop_scale={self.crop_scale} is above crop_max={self.crop_max}. Lower it")
        return self


def _as_changes() -> dict[str, Any]:
    fields = AugmentConfig.model_fields.items()
    return {name: (field.rebuild_annotation() | None, None) for name, field in fields}


class ViewConfig(create_model("ViewChanges", __base__=Section, **_as_changes())):  # type: ignore[misc]
    """Some views that are made alike. An `augment` key that is unset here has the value under `augment`."""

    count: int = Field(1, ge=0, le=MAX_VIEWS, description="How many such views.")
    size: float | None = Field(
        None, gt=0, le=1024, description="Side in pixels; up to 1, a share of the images' side."
    )

    def over(self, augment: AugmentConfig) -> AugmentConfig:
        own = {name: getattr(self, name) for name in AugmentConfig.model_fields}
        return augment.model_copy(update={name: value for name, value in own.items() if value is not None})

    def side(self, of_images: int) -> int:
        size = self.size or 1
        return max(1, round(size * of_images if size <= 1 else size))
