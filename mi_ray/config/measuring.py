"""The settings of `measure`, whose features are given: nothing is trained, and there are no images."""

from collections.abc import Mapping
from typing import Any

from mi_ray.config.base import TrialConfig
from mi_ray.config.data import DataConfig
from mi_ray.config.idle_keys import warn_of_idle_settings
from mi_ray.config.measures import MEASURES, CriticConfig, MeasureConfig
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.errors import InputError

_ABOUT_IMAGES = (
    "data.",
    "encoder.",
    "train.",
    "augment.",
    "method.",
    "measure.augment.",
    "measure.view",
    "measure.every",
)


class MeasuringConfig(TrialConfig):
    data: DataConfig = DataConfig()
    critic: CriticConfig = CriticConfig()
    measure: MeasureConfig = MeasureConfig()


def measuring_config(settings: Mapping[str, Any], has_labels: bool) -> MeasuringConfig:
    """Refuses a key or a measure that would do nothing here."""
    flat = flatten(settings)
    if idle := [key for key in flat if key.startswith(_ABOUT_IMAGES) and key != "data.label_kind"]:
        raise InputError(
            f"{idle[0]} has no effect on features that are given. Leave it out, or use evaluate."
        )
    config = resolve_config(MeasuringConfig, flat)
    for name in config.measure.only or ():
        if MEASURES[name].needs_views:
            raise InputError(f"{name} needs augmented views of the images. Leave it out, or use evaluate.")
        if MEASURES[name].needs_labels and not has_labels:
            raise InputError(f"{name} needs labels. Give them (--labels), or leave it out of measure.only.")
    warn_of_idle_settings(config, {key: value for key, value in flat.items() if key != "data.label_kind"})
    return config
