"""Does a contrastive encoder keep only the information that its positive pairs share?

Lee (2023), section 5.3.3. Each CDP image has a colour, a digit and a position. An encoder is trained
on pairs that share one of them, or all three, and is then measured on each.
"""

from mi_ray import Sweep
from mi_ray.sweeps._presets import CDP_PAPER, DATA_PATHS, LAPTOP, PAPER, SMOKE

sweep = Sweep(
    name="infomin",
    question=__doc__,
    report="infomin",
    base=LAPTOP | {"train.epochs": 5},
    grid={"train.pairing": ["class:*"]},  # one pairing for each task of the data
    seeds=3,
    control=True,
    presets={
        "smoke": {"base": SMOKE, "seeds": 1},
        "paper": {
            "base": PAPER | CDP_PAPER,
            "grid": {"encoder.name": ["resnet18", "resnet50"]},
            "variables": DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
