"""Vision models of the transformers library, which is an optional extra."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from mi_ray.errors import InputError
from mi_ray.models.hub import Published
from mi_ray.models.recipe import Recipe


@contextmanager
def _transformers(what: str) -> Iterator[Any]:
    """The library, silenced: it reports the unused classifier as if that were a fault."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"{what} needs transformers. Install it with: pip install 'mi-ray[hf]'") from None
    logs = transformers.logging
    verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0]
        raise InputError(
            f"transformers cannot load {what}: {cause} If it needs its own code, load it in a plug-in."
        ) from error
    finally:
        logs.set_verbosity(verbosity)
        if had_bars:
            logs.enable_progress_bar()


def _without_dense_pooler(model: Any) -> Any:
    # A ViT's dense pooler is left random by most checkpoints. Its features are the class token.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    return model


def from_config(settings: dict[str, Any]) -> nn.Module:
    with _transformers(f"The {settings.get('model_type')} encoder") as library:
        config = library.AutoConfig.for_model(**settings)
        return _without_dense_pooler(library.AutoModel.from_config(config, trust_remote_code=False))


def load_published(source: Published) -> tuple[nn.Module, Recipe]:
    name = source.repository or str(source.folder)
    with _transformers(name) as library:
        where = {"revision": source.revision, "trust_remote_code": False}
        config = library.AutoConfig.from_pretrained(name, **where)
        config = getattr(config, "vision_config", None) or config  # the image half of CLIP and its kin
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # MAE would hide patches at random
        if not any(hasattr(config, key) for key in ("num_channels", "image_size", "patch_size")):
            raise InputError(
                f"{name} is a {config.model_type} model, which takes no images. Name a vision model."
            )
        model, report = library.AutoModel.from_pretrained(
            name, config=config, output_loading_info=True, **where
        )
    model = _without_dense_pooler(model).to(torch.float32)
    needed = {key for key in model.state_dict() if not key.endswith(("num_batches_tracked", "mask_token"))}
    # transformers 4 names them as the file would, with the prefix that a model with a head gives them.
    absent = {*report["missing_keys"]}
    absent |= {key.removeprefix(f"{model.base_model_prefix}.") for key in absent}
    if missing := sorted(needed & absent):
        raise InputError(
            f"{name} lacks {len(missing)} of the backbone's tensors, such as {missing[0]}, which would stay "
            "random. Save or download the whole model again."
        )
    settings = json.loads(model.config.to_json_string(use_diff=False))
    for key in ("_name_or_path", "id2label", "label2id", "dtype", "torch_dtype"):
        settings.pop(key, None)
    return model, Recipe(config.model_type, "transformers", settings)
