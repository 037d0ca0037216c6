"""Is the best strength of an augmentation specific to the task, as InfoMin predicts?

Lee (2023), section 5.3.3. SimCLR encoders are trained as colour jitter grows, and as crops shrink, and
each is measured on colour, digit and position.
"""

from typing import Any

from mi_ray import Sweep
from mi_ray.config.claims import ACCURACY_MARGIN
from mi_ray.sweeps._presets import (
    ACCURACY_AND_BITS,
    BASELINES,
    CDP_PAPER,
    DATA_PATHS,
    GENTLE_VIEWS,
    HARD,
    LAPTOP_MANY,
    PAPER,
    SMOKE,
    first_edition,
)


def arms(jitter: list[float], crop_scale: list[float]) -> dict[str, Any]:
    return {
        "jitter": {"augment.jitter": {"grid_search": jitter}},
        "crop": {"augment.crop_scale": {"grid_search": crop_scale}},
    }


sweep = Sweep(
    name="augmentation",
    question=__doc__,
    report="augmentation",
    base=LAPTOP_MANY | GENTLE_VIEWS | ACCURACY_AND_BITS | {"train.epochs": 4},
    arms=arms(jitter=[0.0, 0.25, 1.0, 2.5], crop_scale=[0.08, 0.4, 0.7, 1.0]),
    seeds=3,
    control=BASELINES,
    claims={
        "peak": {"rule": "above", "margin": ACCURACY_MARGIN},
    },
    earlier_editions=[first_edition()],
    presets={
        "laptop": {"base": HARD},
        "smoke": {"base": SMOKE, "arms": arms([0.0, 1.0, 2.5], [0.08, 0.4, 1.0]), "seeds": 1},
        "paper": {
            "base": PAPER | CDP_PAPER,
            "arms": arms([0.125, 0.25, 0.75, 1.0, 1.5, 2.0, 2.5], [0.08, 0.2, 0.4, 0.6, 0.8, 1.0]),
            "variables": DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
