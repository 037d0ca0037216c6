"""An encoder as a user names it for `evaluate` and `compare`: a name, a file, a trial or a network."""

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mi_ray.config.data import DataConfig
from mi_ray.config.encoder import WEIGHT_SUFFIXES, EncoderConfig
from mi_ray.errors import InputError
from mi_ray.evaluation.stored_trials import StoredEncoder, find_trial
from mi_ray.models import identity
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder, in_eval_mode
from mi_ray.models.own_module import classifier_of, looks_untrained, preprocessing_of
from mi_ray.models.preprocessing import UNCHANGED, Preprocessing
from mi_ray.models.recipe import Recipe, read_header
from mi_ray.models.resizing import own_at_input_size


@dataclass(frozen=True)
class GivenEncoder:
    name: str
    settings: dict[str, Any] = field(default_factory=dict)  # dotted `encoder.*` keys
    module: nn.Module | None = None
    trial: StoredEncoder | None = None

    @classmethod
    def of_trial(cls, trial: StoredEncoder) -> "GivenEncoder":
        return cls(trial.name, trial.encoder_settings(), trial=trial)

    def settings_over(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The user's settings with this encoder's. A trial is read at its own layer, unless they name one."""
        layer = {"encoder.layer": self.trial.record.config.get("encoder.layer")} if self.trial else {}
        return {**layer, **settings, **self.settings}

    def as_checkpoint(self, architecture: str | None, prefix: str | None) -> "GivenEncoder":
        """With this architecture and default prefix, if it is another tool's checkpoint file."""
        file = self.settings.get("encoder.name")
        if not isinstance(file, Path) or not file.is_file() or self.trial:
            return self
        header, settings = read_header(file), dict(self.settings)
        if prefix is not None and header is None:
            settings.setdefault("encoder.prefix", prefix)
        if architecture is not None and (header is None or header.recipe.library == "plug-in"):
            settings |= {"encoder.name": architecture, "encoder.weights": file}
        return replace(self, settings=settings)

    def _preprocessing(self, config: EncoderConfig) -> Preprocessing:
        assert self.module is not None
        own = self.module.preprocessing if isinstance(self.module, Encoder) else preprocessing_of(self.module)
        return own.overridden_by(config)

    def check(self, config: EncoderConfig) -> None:
        if self.module is None:
            return identity.check_encoder(config)
        for key in ("weights", "prefix", "stem", "heads"):
            if getattr(config, key) is not None:
                raise InputError(f"encoder.{key} does not apply to an nn.Module, which is measured as it is.")

    def preferred_input(self, config: EncoderConfig) -> tuple[int, float] | None:
        if self.module is None:
            return identity.preferred_input(config)
        own = self._preprocessing(config)
        return (own.input_size, own.crop) if own.input_size else None

    @contextmanager
    def frozen(self, config: EncoderConfig, side: int, device: torch.device) -> Iterator[Encoder]:
        """The encoder in evaluation mode, in float32 on `device`. A user's network stays as it was."""
        given = self.module
        if given is None:
            yield build_encoder(config, side).to(device, torch.float32).eval()
            return
        network = _on_device(given.backbone if isinstance(given, Encoder) else given, device)
        network = own_at_input_size(network, config.input_size)
        if isinstance(given, Encoder):
            recipe, weights, layer, notes = given.recipe, given.weights, given.layer, given.notes
        else:
            recipe, weights, layer, notes = Recipe(type(given).__name__, "module"), "as given", None, ()
        with in_eval_mode(network):
            preprocessing = self._preprocessing(config)
            layer, assumed = config.layer or layer, given.assumed if isinstance(given, Encoder) else ()
            yield Encoder(network, recipe, preprocessing, side, weights, layer, notes, assumed).to(device)

    def warnings(self, encoder: Encoder, data: DataConfig, fingerprint: str) -> list[str]:
        found, backbone = list(encoder.notes), encoder.backbone
        if encoder.weights == "random" and self.module is None:
            tag = next((name for name in identity.timm_names()[1] if name.startswith(f"{self.name}.")), None)
            mend = f"name published ones, such as timm/{tag}, or give --weights" if tag else "give --weights"
            found.append(f"{self.name} has random weights. To measure trained ones, {mend} FILE.")
        elif looks_untrained(backbone):
            found.append(f"{self.name} seems to have random weights: its normalisation layers never trained.")
        elif encoder.recipe.library == "plug-in" and self.trial is None and "plug-in" in encoder.weights:
            found.append(f"{self.name} has random weights, unless the plug-in loads some itself.")
        if encoder.preprocessing == UNCHANGED and not encoder.notes and self.trial is None:
            found.append(
                f"{self.name} is given {encoder.side}-pixel images in [0, 1], not normalised. If it expects "
                "otherwise, set encoder.mean, encoder.std and encoder.input_size."
            )
        return (
            found
            + self.head_warnings(encoder)
            + (self.trial.warnings(data, fingerprint) if self.trial else [])
        )

    def head_warnings(self, encoder: Encoder) -> list[str]:
        is_own = encoder.recipe.library in ("module", "plug-in") and self.trial is None
        if not (is_own and encoder.layer is None and (head := classifier_of(encoder.backbone))):
            return []
        return [
            f"{self.name} is measured after its `{head}` layer. For backbone features, replace that by "
            "nn.Identity(), or choose a layer."
        ]


def _on_device(network: nn.Module, device: torch.device) -> nn.Module:
    """The network itself if it can be used as it is; else a converted copy."""
    place = torch.empty(0, device=device).device  # `cuda` becomes `cuda:0`
    tensors = chain(network.parameters(), network.buffers())
    if all(t.device == place and (t.dtype == torch.float32 or not t.is_floating_point()) for t in tensors):
        return network
    try:
        return copy.deepcopy(network).to(device, torch.float32)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The network cannot be copied ({error}). Move it to {device}, in float32."
        ) from None


def split_prefix(text: str) -> tuple[str, str | None]:
    """`moco.pth:encoder_q` is a file and the backbone to take from it."""
    file, _, prefix = text.rpartition(":")
    return (file, prefix) if file.lower().endswith(WEIGHT_SUFFIXES) else (text, None)


def given_encoder(encoder: Any) -> GivenEncoder:
    """Text may end in `:PREFIX` after a checkpoint, or `:ID` after a result folder."""
    if isinstance(encoder, nn.Module):
        name = encoder.recipe.architecture if isinstance(encoder, Encoder) else type(encoder).__name__
        return GivenEncoder(name, module=encoder)
    if not isinstance(encoder, str | os.PathLike):
        if not callable(encoder):
            raise InputError(
                f"A {type(encoder).__name__} is no encoder. Give a name, a file or an nn.Module."
            )
        return GivenEncoder(getattr(encoder, "__name__", "function"), {"encoder.name": encoder})
    text = os.fspath(encoder)
    if trial := find_trial(text):
        return GivenEncoder.of_trial(trial)
    if Path(text).is_file() and text not in identity.BUILT_IN:
        return GivenEncoder(text, {"encoder.name": Path(text)})
    file, prefix = split_prefix(text)
    if prefix is not None:
        return GivenEncoder(text, {"encoder.name": Path(file), "encoder.prefix": prefix})
    return GivenEncoder(text, {"encoder.name": encoder})
