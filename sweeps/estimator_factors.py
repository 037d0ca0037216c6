"""What makes MI hard to estimate: the critic's depth, the number of sources, dimension or nuisance?

Each arm changes one factor and holds the true MI still, so any change in the estimate is error.
Lee (2023), sections 4.3.2 and 4.3.4 to 4.3.6. Text joins with --set text=FILE."""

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


def arms(images: dict[str, Any], backgrounds: dict[str, Any], **values: list[float]) -> dict[str, Any]:
    image = {"data.domain": "image", "data.images": images}
    over = {factor: {"grid_search": axis} for factor, axis in values.items()}
    depth = {"critic.depth": over["depth"]}
    source = {"data.sources": over["sources"], "staircase.bits": [1]}  # all that one source can carry
    return {
        "depth-gaussian": depth,
        "depth-image": depth | image,
        "depth-text": depth | TEXT,
        "sources-gaussian": source,
        "sources-image": source | image,
        "sources-text": source | TEXT,
        "dimension": image | {"data.side": over["side"]},
        "nuisance": image | {"data.nuisance": over["nuisance"], "data.backgrounds": backgrounds},
    }


sweep = Sweep(
    name="estimator_factors",
    question=__doc__,
    trainable="estimator",
    report="estimator_factors",
    base={**QUICK_CRITIC, "data": {"sources": 4, "side": 30}, "staircase": {"bits": [2], "steps": 250}},
    grid={"estimator": ["infonce", "smile-5"]},
    arms=arms(
        DIGITS, PHOTOS, depth=[1, 2, 4], sources=[1, 4, 25, 100], side=[10, 40, 100], nuisance=[0, 0.4, 1]
    ),
    variables={"text": None},
    seeds=3,
    claims={
        "depth": {"rule": "not below", "margin": BITS_MARGIN},
        "sources": {"rule": "above", "margin": BITS_MARGIN},
        "dimension": {"rule": "no effect", "margin": SAME_BITS},
        "nuisance": {"rule": "above", "margin": BITS_MARGIN},
    },
    presets={
        "smoke": {
            "base": {"staircase.steps": 8, "critic.width": 16, "data.side": 12},
            "grid": {"estimator": ["infonce"]},
            "arms": arms(
                DIGITS, PHOTOS | {"n_train": 64}, depth=[1, 3], sources=[1, 9], side=[10, 20], nuisance=[0, 1]
            ),
            "seeds": 1,
        },
        "paper": {
            "base": PAPER,
            "grid": {"estimator": list(BOUND_NAMES)},
            "arms": arms(
                MNIST,
                CIFAR10,
                depth=[1, 2, 3, 4, 5],
                sources=[root**2 for root in range(1, 11)],
                side=list(range(10, 101, 10)),
                nuisance=[tenths / 10 for tenths in range(11)],
            ),
            "variables": PAPER_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
