"""The size at which to decode images for weights that have an input size of their own."""

from collections.abc import Callable

from mi_ray.config.data import GENERATED, DataConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers.decoding import LARGEST_OWN_SIDE

CHEAP_SIDE = 128  # up to here, small images may as well be cached enlarged


def sized_for(
    config: DataConfig, preferred: tuple[int, float] | None, open_set: Callable[[DataConfig], ImageSet]
) -> DataConfig:
    """At the weights' own side and crop. Smaller images stay whole, and the encoder enlarges them."""
    if preferred is None or config.size is not None or config.name in GENERATED:
        return config
    side, crop = preferred[0], config.crop if "crop" in config.model_fields_set else preferred[1]
    if side > CHEAP_SIDE:
        cropped = config.model_copy(update={"crop": crop})
        own_side = open_set(cropped).side
        if own_side == side:
            return cropped
        if own_side < min(side, LARGEST_OWN_SIDE):
            return config
    return config.model_copy(update={"size": side, "crop": crop})
