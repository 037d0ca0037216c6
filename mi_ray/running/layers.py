"""Refuses an `encoder.layer` that its network lacks, before Ray starts or anything trains."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mi_ray.planning.plan import Job
from mi_ray.plugins.plugin import forget_imports

if TYPE_CHECKING:
    from mi_ray.models.encoder import Encoder


def _network(config: Any, side: int, with_method: bool) -> "tuple[Encoder, Any] | None":
    """The encoder, and its method's head. None if they cannot be built here: a node may yet manage."""
    import torch

    from mi_ray.data.opening import open_images
    from mi_ray.models.build import build_encoder
    from mi_ray.runtime import Runtime
    from mi_ray.training.contrastive import build_method, head_of
    from mi_ray.training.other_generators import seeded_with_others

    cpu = torch.device("cpu")
    try:
        with seeded_with_others(cpu, "layers"):  # the caller's random state stays as it is
            encoder = build_encoder(config.encoder.model_copy(update={"layer": None}), side)
            if not with_method:
                return encoder, None
            head = head_of(build_method(encoder, config, open_images(config.data), Runtime(cpu)))
            return None if head is None else (encoder, head)
    except (Exception, SystemExit):  # the trial reports it, before it trains
        return None
    finally:
        forget_imports()


def check_layers(jobs: Iterable[Job]) -> None:
    """Each network is built once. One that a user's own loop builds is checked as that loop begins."""
    asked: dict[Any, tuple[Any, dict[str, None]]] = {}
    for job in jobs:
        config: Any = job.config
        is_used = getattr(config, "through", "encoder") == "encoder" and not getattr(
            config, "is_own_loop", False
        )
        if not (is_used and (layer := job.entry.config.get("encoder.layer"))):
            continue
        method = None
        if getattr(config, "measures_head", False):
            method = tuple(
                (name, repr(value))
                for name, value in job.entry.config.items()
                # Rates and temperatures shape no head, and a sweep may draw thousands of them.
                if name.startswith(("method.", "train.head_", "train.loss")) and not isinstance(value, float)
            )
        key = config.encoder.model_copy(update={"layer": None}), method
        asked.setdefault(key, (config, {}))[1][layer] = None
    for (_, method), (config, layers) in asked.items():
        _check(config, layers, method is not None)


def _check(config: Any, layers: Iterable[str], of_the_head: bool) -> None:
    from mi_ray.data.opening import open_images
    from mi_ray.models.heads import with_head

    side = getattr(config.data, "side", None) or open_images(config.data).side
    if network := _network(config, side, of_the_head):
        for layer in layers:
            with_head(*network, layer) if of_the_head else network[0].at_layer(layer)
