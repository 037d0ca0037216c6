"""Does a small training batch limit what an encoder learns, or only what its loss can show?

Lee (2023), section 5.3.1. Batch sizes are compared at equal epochs, as published, and at equal steps,
with a learning rate that grows as the square root of the batch. All are measured with batches of 256.
"""

from typing import Any

from mi_ray import Sweep
from mi_ray.config.claims import ACCURACY_MARGIN, BITS_MARGIN
from mi_ray.sweeps._presets import (
    BASELINES,
    CDP_PAPER,
    DATA_PATHS,
    HARD,
    LAPTOP,
    MAIN_TASK,
    PAPER,
    SMOKE,
    first_edition,
)


def arms(steps_per_epoch: int, sizes: list[int] | None = None) -> dict[str, Any]:
    """`sizes`: fewer for equal steps, where a large batch costs the most."""
    fewer = {"train.batch_size": {"grid_search": sizes}} if sizes else {}
    return {"equal epochs": {}, "equal steps": fewer | {"train.steps_per_epoch": steps_per_epoch}}


sweep = Sweep(
    name="batch_size",
    question=__doc__,
    report="batch_size",
    base=LAPTOP | MAIN_TASK | {"train.pairing": "class", "train.epochs": 4, "train.lr_rule": "sqrt"},
    grid={"train.batch_size": [2, 8, 32, 256]},
    arms=arms(128, [2, 256]),
    seeds=3,
    control=BASELINES,
    claims={
        "beyond_the_limit": {"rule": "above", "margin": BITS_MARGIN},
        "bits_unharmed": {"rule": "not below", "margin": BITS_MARGIN},
        "accuracy_unharmed": {"rule": "not below", "margin": ACCURACY_MARGIN},
    },
    earlier_editions=[first_edition(), {preset: {"arms": {}} for preset in ("smoke", "laptop", "paper")}],
    presets={
        "laptop": {"base": HARD},
        "smoke": {"base": SMOKE, "grid": {"train.batch_size": [2, 16]}, "arms": arms(8), "seeds": 1},
        "paper": {
            # One rate for all batches, as the paper states no other.
            "base": PAPER | CDP_PAPER | {"train.lr_rule": "fixed"},
            "grid": {
                "encoder.name": ["resnet18", "resnet50"],
                "train.batch_size": [2**n for n in range(1, 9)],
            },
            "arms": arms(50_000 // 256),  # the steps of the largest batch
            "variables": DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
