"""Can MI be estimated through a deep network, and does a trained encoder make it easier?

Random invertible networks keep the MI, so the estimate should stay. An encoder trained to name the digits
of mosaics with strong backgrounds should make their MI readable again, layer by layer.
Lee (2023), sections 4.3.7 and 4.4 (figures 4.10 to 4.12). Text joins with --set text=FILE."""

from typing import Any

from mi_ray import Sweep
from mi_ray.config.claims import BITS_MARGIN
from mi_ray.config.estimator_names import BOUND_NAMES
from mi_ray.sweeps._known_mi import (
    CIFAR10,
    DIGITS,
    MNIST,
    PAPER,
    PAPER_PATHS,
    PHOTOS,
    QUICK_CRITIC,
    SAME_BITS,
    TEXT,
)

FLOWS = {"through": {"grid_search": ["none", "maf", "realnvp", "irevnet"]}}
RESNET50_BLOCKS = [f"layer{stage}.{block}" for stage, n in enumerate((3, 4, 6, 3), 1) for block in range(n)]


def arms(images: dict[str, Any], backgrounds: dict[str, Any], layers: list[str]) -> dict[str, Any]:
    image = {"data.domain": "image", "data.images": images}
    nuisance = image | {"data.nuisance": 1, "data.backgrounds": backgrounds}
    return {
        "flows-gaussian": FLOWS,
        "flows-image": FLOWS | image,
        "flows-text": FLOWS | TEXT,
        "encoder-clean": image | {"through": "encoder"},
        "encoder": nuisance | {"through": {"grid_search": ["none", "encoder"]}},
        "layers": nuisance | {"through": "encoder", "encoder.layer": {"grid_search": layers}},
    }


sweep = Sweep(
    name="representations",
    question=__doc__,
    trainable="estimator",
    report="representations",
    base={
        **QUICK_CRITIC,
        "data": {"sources": 4, "side": 16},
        "staircase": {"bits": [2], "steps": 200},
        "classifier.steps": 200,
    },
    grid={"estimator": ["infonce", "smile-5"]},
    arms=arms(DIGITS, PHOTOS, ["blocks.0", "blocks.1", "blocks.2"]),
    variables={"text": None},
    seeds=3,
    claims={
        "through_a_flow": {"rule": "no effect", "margin": SAME_BITS},
        "through_an_encoder": {"rule": "no effect", "margin": SAME_BITS},
        "encoder_helps": {"rule": "above", "margin": BITS_MARGIN},
        "top_layers": {"rule": "above", "margin": BITS_MARGIN},
    },
    presets={
        "smoke": {
            "base": {"staircase.steps": 4, "critic.width": 16, "classifier": {"steps": 2, "batch_size": 8}},
            "grid": {"estimator": ["infonce"]},
            "arms": arms(DIGITS, PHOTOS | {"n_train": 64}, ["blocks.0"]),
            "seeds": 1,
        },
        "paper": {
            "base": {
                **PAPER,
                "staircase.bits": [2, 4, 6, 8, 10],
                "encoder": {"name": "resnet50", "stem": "standard"},
                "classifier": {"steps": 5000, "batch_size": 256, "lr": 0.001},
            },
            "grid": {"estimator": list(BOUND_NAMES)},
            "arms": arms(MNIST, CIFAR10, RESNET50_BLOCKS),
            "variables": PAPER_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
