"""What can be told about a network that the user made, in Python or in a plug-in."""

from dataclasses import replace

from torch import nn

from mi_ray.models.preprocessing import UNCHANGED, Preprocessing, from_timm

_NORMS = (nn.modules.batchnorm._BatchNorm, nn.LayerNorm, nn.GroupNorm)


def looks_untrained(network: nn.Module) -> bool:
    """Normalisation layers start with zero bias, and a single step of training moves it."""
    biases = [part.bias for part in network.modules() if isinstance(part, _NORMS) and part.bias is not None]
    return bool(biases) and not any(bias.any() for bias in biases)


def classifier_of(network: nn.Module) -> str | None:
    """The name of a last layer that seems to be a classifier or projection head."""
    name, last = [("", network), *network.named_children()][-1]
    return name if name in ("fc", "head", "heads", "classifier") and list(last.parameters()) else None


def preprocessing_of(network: nn.Module) -> Preprocessing:
    """timm's models carry theirs. Any other network is given pixels in [0, 1]."""
    settings = getattr(network, "pretrained_cfg", None)
    if not isinstance(settings, dict):
        return UNCHANGED
    own = from_timm(settings)
    if settings.get("fixed_input_size"):
        built_for = getattr(getattr(network, "patch_embed", None), "img_size", None)
        return replace(own, input_size=built_for[-1]) if built_for else own
    if looks_untrained(network) or isinstance(getattr(network, "maxpool", None), nn.Identity):
        return replace(own, input_size=None, crop=1.0)  # the published size says nothing about these weights
    return own
