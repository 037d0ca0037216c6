"""From a config to a source of pairs."""

from dataclasses import dataclass, field

import torch

from mi_ray.config.data import DataConfig
from mi_ray.config.estimator_trial import KnownMIConfig
from mi_ray.data.opening import open_images
from mi_ray.known_mi.bert import embed
from mi_ray.known_mi.exemplars import ExemplarPairs, Exemplars
from mi_ray.known_mi.gaussian import GaussianPairs
from mi_ray.known_mi.mosaic import Mosaics
from mi_ray.known_mi.pairs import PairSource
from mi_ray.known_mi.text import read_labelled

DIGITS = DataConfig(name="digits", classes=(0, 1), size=8)
PHOTOS = DataConfig(name="photos")


@dataclass(frozen=True)
class KnownMI:
    pairs: PairSource
    exemplars: list[Exemplars] = field(default_factory=list)  # each labelled set that the pairs draw on


def open_known_mi(config: KnownMIConfig, device: torch.device, revision: str | None = None) -> KnownMI:
    """`revision` is the commit of a `text_model` on the Hub."""
    sides: list[Exemplars] = []
    if config.has_images:
        backgrounds = open_images(config.backgrounds or PHOTOS) if config.nuisance else None
        sides.append(Mosaics(config, open_images(config.images or DIGITS), backgrounds, device))
    if config.has_text and config.text is not None:
        values, labels = read_labelled(config.text)
        vectors = (
            embed(values, str(config.text_model), device, revision) if isinstance(values, list) else values
        )
        items = torch.tensor(vectors, dtype=torch.float32, device=device)
        sides.append(Exemplars(items, labels, config.sources, "data.text"))
    if not sides:
        return KnownMI(GaussianPairs(config.sources, device))
    return KnownMI(ExemplarPairs(sides[0], sides[-1]), sides)
