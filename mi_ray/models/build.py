"""Turns an encoder's settings into an `Encoder`."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import nn

from mi_ray.config.encoder import PIXELS, EncoderConfig
from mi_ray.errors import InputError
from mi_ray.models import architectures, hugging_face, recognition
from mi_ray.models.checkpoint_keys import CheckpointTensors, load_backbone
from mi_ray.models.encoder import Encoder
from mi_ray.models.heads import stored_head, with_head
from mi_ray.models.hub import Published
from mi_ray.models.identity import check_encoder, checkpoint_of, published
from mi_ray.models.own_module import preprocessing_of
from mi_ray.models.preprocessing import Preprocessing
from mi_ray.models.recipe import Header, Recipe, read_header
from mi_ray.models.resizing import at_input_size
from mi_ray.models.vit_variants import in_timms_terms
from mi_ray.plugins import Plugin


@dataclass
class _Parts:
    backbone: nn.Module
    recipe: Recipe
    preprocessing: Preprocessing
    weights: str
    notes: list[str] = field(default_factory=list)
    layer: str | None = None
    assumed: list[str] = field(default_factory=list)
    resizes_as_dino: bool = False


def _create(recipe: Recipe, config: EncoderConfig) -> _Parts:
    if config.heads is not None:
        if recipe.library != "timm":
            raise InputError(f"encoder.heads is for timm's ViTs, not for {recipe.architecture}. Unset it.")
        recipe = architectures.with_options(recipe, num_heads=config.heads)
    recipe = replace(recipe, stem=config.stem or recipe.stem)
    backbone = architectures.create_backbone(recipe)
    if recipe.library == "plug-in":
        return _Parts(backbone, recipe, preprocessing_of(backbone), "as the plug-in made them")
    weights = "none" if recipe.architecture == PIXELS else "random"
    return _Parts(backbone, recipe, Preprocessing(architectures.fixed_side(recipe)), weights)


def _untrained(name: str, config: EncoderConfig, side: int) -> _Parts:
    recipe, side = architectures.recipe_for(name), config.input_size or side
    if architectures.fixed_side(recipe) not in (None, side):
        recipe = architectures.with_options(recipe, img_size=side)
    parts = _create(recipe, config)
    is_small = recipe.library == "timm" and config.stem is None and side <= architectures.SMALL_SIDE
    if is_small and architectures.has_standard_stem(parts.backbone):
        parts.recipe = replace(parts.recipe, stem="small")
        architectures.replace_stem(parts.backbone, parts.recipe)
    return parts


def _published(source: Published, config: EncoderConfig) -> _Parts:
    preprocessing = source.preprocessing()
    if not source.is_timm:
        parts = _Parts(*hugging_face.load_published(source), preprocessing, source.origin)
        if (
            "image_mean" not in source.processor
            and source.processor.get("do_normalize", True)
            and not config.mean
        ):
            parts.notes.append(
                f"{source.origin} states no mean and deviation; ImageNet's are assumed. "
                "If training used others, set encoder.mean and encoder.std."
            )
        return parts
    options = {
        key: value for key, value in source.config.get("model_args", {}).items() if key != "num_classes"
    }
    if "global_pool" in source.config:
        options["global_pool"] = source.config["global_pool"]
    recipe = Recipe(source.config["architecture"], "timm", options)
    architectures.check_architecture(recipe.architecture)
    if architectures.fixed_side(recipe) not in (None, preprocessing.input_size):
        recipe = architectures.with_options(recipe, img_size=preprocessing.input_size)
    parts = replace(_create(recipe, config), preprocessing=preprocessing, weights=source.origin)
    if config.weights is None:
        file = source.file("model.safetensors", "pytorch_model.bin")
        if file is None:
            raise InputError(f"{config.name} has no model.safetensors. Give its weights as encoder.weights.")
        load_backbone(parts.backbone, recipe.architecture, CheckpointTensors.read(file), None)
    return parts


def _for_library(checkpoint: CheckpointTensors, recipe: Recipe | None) -> CheckpointTensors:
    return in_timms_terms(checkpoint) if recipe is None or recipe.library == "timm" else checkpoint


def _fill(parts: _Parts, checkpoint: CheckpointTensors, wanted: str | None, mend: str = "") -> _Parts:
    prefix = load_backbone(parts.backbone, parts.recipe.architecture, checkpoint, wanted, mend, parts.assumed)
    return replace(parts, weights=checkpoint.path.name + (f":{prefix.rstrip('.')}" if prefix else ""))


def _our_file(file: Path, header: Header, config: EncoderConfig) -> _Parts:
    recipe = header.recipe
    if isinstance(config.name, Plugin):
        recipe = architectures.recipe_for(config.name)
    elif recipe.library in ("plug-in", "module"):
        raise InputError(
            f"{file} holds weights for your own network {recipe.architecture!r}, and a file never "
            "chooses code to run. Name that plug-in as the encoder, and give this file as its weights."
        )
    elif config.weights and published(config) is None and config.name != recipe.architecture:
        raise InputError(
            f"{file} holds a {recipe.architecture}, not a {config.name}. Name the file as the encoder."
        )
    parts = replace(_create(recipe, config), preprocessing=header.preprocessing, layer=header.layer)
    return _fill(parts, CheckpointTensors.read(file), config.prefix)


def _other_file(file: Path, config: EncoderConfig, side: int) -> _Parts:
    checkpoint, wanted = CheckpointTensors.read(file), config.prefix
    recipe = None if isinstance(config.name, Path) else architectures.recipe_for(config.name)
    checkpoint = _for_library(checkpoint, recipe)
    prefixes, seen, notes, assumed = recognition.known_prefixes(checkpoint), None, list[str](), list[str]()
    if prefixes and (recipe is None or recipe.library == "timm"):
        wanted, is_named = checkpoint.choose(prefixes, wanted), recipe is not None
        seen = recognition.recognise(checkpoint.under(wanted))
        if recipe := recipe or (Recipe(seen) if seen else None):
            recipe = architectures.with_options(recipe, num_heads=config.heads) if config.heads else recipe
            recipe, notes = recognition.fit_to_shapes(recipe, checkpoint, wanted, assumed, is_named)
    if recipe is None:
        raise InputError(
            f"{file} holds no ResNet or ViT that its shapes identify (its first tensor is "
            f"{next(iter(checkpoint.tensors))}). Name the architecture: --encoder NAME --weights {file.name} "
            "(in a sweep: encoder.name and encoder.weights), where NAME is timm's or module:function."
        )
    mend = f"Its shapes are those of a {seen}: name that." if seen not in (None, recipe.architecture) else ""
    parts = _fill(_create(recipe, config), checkpoint, wanted, mend)
    if config.stem or config.heads:  # the user has settled these
        notes, assumed = [], [each for each in assumed if each.startswith("features")]
    parts.notes, parts.assumed = [f"{file.name}: {note}" for note in notes], assumed + parts.assumed
    inner, stated = checkpoint.under(wanted or ""), checkpoint.stated
    is_dinov2 = {"mask_token", "blocks.0.ls1.gamma"} <= inner.keys()
    parts.resizes_as_dino = "reg_token" not in inner and (
        is_dinov2 or str(wanted).startswith(("teacher.", "student."))
    )
    is_own_code = recipe.library == "plug-in"  # which may normalise by itself
    if stated.normalisation and not is_own_code and not (config.mean and config.std):
        mean, std = stated.normalisation
        parts.preprocessing = replace(parts.preprocessing, mean=mean, std=std)
        parts.assumed.append(f"mean {mean} and deviation {std} (from {stated.origin})")
    elif config.mean is None and config.std is None:
        used = parts.preprocessing.overridden_by(config)
        parts.notes.append(
            f"{file.name} does not record its preprocessing. Assumed: {used.input_size or side} pixels, "
            f"mean {used.mean}, deviation {used.std}. If training differed, set encoder.input_size, "
            "encoder.mean and encoder.std."
        )
    return parts


def build_encoder(config: EncoderConfig, side: int) -> Encoder:
    """The encoder for images of `side` pixels. Random weights come from torch's global generator."""
    check_encoder(config)
    file = checkpoint_of(config)
    if config.layer and config.reads_head:
        whole = build_encoder(config.model_copy(update={"layer": None}), side)
        return with_head(whole, stored_head(file), config.layer)
    if file and (header := read_header(file)):
        parts = _our_file(file, header, config)
    elif source := published(config):
        parts = _published(source, config)
        parts = (
            _fill(parts, _for_library(CheckpointTensors.read(file), parts.recipe), config.prefix)
            if file
            else parts
        )
    elif file:
        parts = _other_file(file, config, side)
    else:
        assert isinstance(config.name, str)
        parts = _untrained(config.name, config, side)
    preprocessing, layer = parts.preprocessing.overridden_by(config), config.layer or parts.layer
    backbone, recipe, is_resized = at_input_size(
        parts.backbone, parts.recipe, preprocessing.input_size, parts.resizes_as_dino
    )
    assumed = parts.assumed + [f"positions interpolated for {preprocessing.input_size} pixels"] * is_resized
    return Encoder(backbone, recipe, preprocessing, side, parts.weights, layer, parts.notes, assumed)
