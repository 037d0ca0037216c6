"""What a sweep must know about an encoder before any trial starts. Needs timm only once, for its names."""

import json
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from importlib.metadata import version
from pathlib import Path
from sys import modules

from mi_ray.config.encoder import PIXELS, EncoderConfig
from mi_ray.data.cache.building import cache_root
from mi_ray.errors import InputError, unknown
from mi_ray.models.hub import Published, on_hub
from mi_ray.models.preprocessing import Preprocessing
from mi_ray.models.recipe import read_header
from mi_ray.models.stated import config_beside
from mi_ray.plugins import Plugin

BUILT_IN = {"small_cnn": 1.0, "small_cnn_narrow": 0.5, "small_cnn_wide": 2.0, PIXELS: 0.0}  # name -> width


@cache
def timm_names() -> tuple[frozenset[str], tuple[str, ...]]:
    """timm's architectures and `architecture.tag` weights. Kept on disk, as importing timm takes seconds."""
    file = cache_root() / f"timm-{version('timm')}-names.json"
    try:
        tags = json.loads(file.read_bytes())
    except (OSError, ValueError):
        from timm.models import get_arch_pretrained_cfgs, list_models, model_entrypoint

        # Without what this process has registered itself.
        own = [name for name in list_models() if model_entrypoint(name).__module__.startswith("timm.")]
        tags = {name: list(get_arch_pretrained_cfgs(name)) for name in own}
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(tags), encoding="utf-8")
    return frozenset(tags), tuple(name for names in tags.values() for name in names if "." in name)


def check_architecture(name: str) -> None:
    if name in BUILT_IN or ("timm" in modules and name.isidentifier() and modules["timm"].is_model(name)):
        return
    if name not in timm_names()[0]:
        if Path(name).is_dir():
            raise InputError(f"The folder {name} has no config.json. Name a checkpoint file inside it.")
        raise unknown("encoder", name, [*BUILT_IN, *sorted(timm_names()[0])])


def _hub_id(name: str | Path) -> str | None:
    """`resnet18.a1_in1k` and `timm/resnet18.a1_in1k` are checked against timm's list; `hf-hub:ID` is not."""
    if isinstance(name, Path | Plugin) or not ("." in name or "/" in name):
        return None
    if name.startswith("hf-hub:"):
        return name.removeprefix("hf-hub:")
    owner, _, model = name.rpartition("/")
    if owner not in ("", "timm"):
        return name
    tagged, (architectures, listed) = model.partition("@")[0], timm_names()
    architecture = tagged.partition(".")[0]
    same_network = [known for known in listed if known.startswith(f"{architecture}.")]
    # A few architectures list no weights. The Hub judges those.
    if tagged not in listed and (same_network or architecture not in architectures):
        nearest = same_network[:1] if tagged == architecture else []
        nearest = (
            nearest or get_close_matches(tagged, same_network or listed, n=1, cutoff=0.6) or same_network
        )
        hint = f"Did you mean 'timm/{nearest[0]}'?" if nearest else "Check the name or the path."
        raise InputError(f"timm has no weights {name!r}, nor is it a model folder. {hint}")
    return f"timm/{model}"


def published(config: EncoderConfig) -> Published | None:
    """The Hub model or model folder that `config` names, if it names one."""
    if isinstance(config.name, Path):
        return Published(config.name) if config.name.is_dir() else None
    name = _hub_id(config.name)
    return on_hub(name) if name else None


def checkpoint_of(config: EncoderConfig) -> Path | None:
    named = config.name if isinstance(config.name, Path) and not config.name.is_dir() else None
    return config.weights or named


def check_encoder(config: EncoderConfig) -> None:
    """Refuses a mistyped name or a missing file, without the network."""
    name = config.name
    if isinstance(name, Path):
        if not name.exists():
            raise InputError(f"The encoder {name} does not exist. Check the path.")
        if name.is_dir() and not (name / "config.json").is_file():
            raise InputError(f"The folder {name} has no config.json. Name a checkpoint file inside it.")
        if name.is_file() and config.weights:
            raise InputError(
                f"Both {name} and {config.weights} are weights. Name an architecture, or one file."
            )
    elif not isinstance(name, Plugin) and _hub_id(name) is None:
        check_architecture(name)
    if config.weights and not config.weights.is_file():
        raise InputError(f"The weights {config.weights} are not a file. Check the path.")
    if config.prefix is not None and checkpoint_of(config) is None:
        raise InputError(
            "encoder.prefix chooses within a checkpoint, and none is given. Set encoder.weights."
        )


def hub_fingerprint(config: EncoderConfig) -> str | None:
    """What decides the network besides the files that `config` names.

    That is the commit that a Hub name stands for (from the cache when the Hub cannot be reached), or what a
    config file beside another tool's checkpoint states.
    """
    model, file = published(config), checkpoint_of(config)
    if file and not model and not read_header(file) and (facts := config_beside(file)[1].facts):
        return json.dumps(facts, sort_keys=True)
    return model.revision if model else None


def is_pretrained(config: EncoderConfig) -> bool:
    """Whether weights are loaded. What a plug-in loads by itself is not seen."""
    return isinstance(config.name, Path) or config.weights is not None or _hub_id(config.name) is not None


def preferred_input(config: EncoderConfig) -> tuple[int, float] | None:
    """The side and the crop share at which images are best decoded, where the weights say."""
    file = checkpoint_of(config)
    if file and (header := read_header(file)):
        own = header.preprocessing
    else:
        model = published(config)
        own = model.preprocessing() if model else Preprocessing()
    side = config.input_size or own.input_size
    return (side, own.crop) if side else None
