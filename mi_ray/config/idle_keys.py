"""Training keys that do nothing unless another key is set."""

from collections.abc import Sequence

from pydantic import BaseModel

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.encoder import EncoderConfig
from mi_ray.config.method import MethodConfig, warn_once
from mi_ray.methods.configs import METHODS


def _changed(section: BaseModel, *names: str) -> list[str]:
    return [name for name in names if getattr(section, name) != type(section).model_fields[name].default]


def warn_of_idle_keys(
    train: BaseModel, views: Sequence[AugmentConfig], method: MethodConfig | None, encoder: EncoderConfig
) -> None:
    """A sweep over such a key would report that it makes no difference."""
    idle: list[tuple[str, list[str], str]] = []
    if vars(train)["optimizer"] == "lars":
        idle.append(("train", _changed(train, "decay_all"), "with train.optimizer=lars"))
    else:
        idle.append(("train", _changed(train, "lars_trust", "lars_clip"), "without train.optimizer=lars"))
    for view in views:
        if view.blur_kernel < 2 and view.blur_probability:
            idle.append(("augment", _changed(view, "blur_probability"), "without augment.blur_kernel"))
    if method is not None and method.name in METHODS and "head_widths" in method.arguments:
        arguments = METHODS[method.name][1](**method.arguments)
        replaced = _changed(arguments, "head_hidden", "head_dim", "head_layers")
        idle.append(("method", replaced, "with method.head_widths"))
    if method is not None and method.is_loop:
        of_network = _changed(encoder, "weights", "prefix", "mean", "std", "stem", "heads")
        idle.append(("encoder", of_network, f"on the network that {method.name} returns"))
    for section, names, condition in idle:
        for name in names:
            warn_once(f"{section}.{name} has no effect {condition}.")
