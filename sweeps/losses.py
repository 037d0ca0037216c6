"""Is training on class information the best objective, given that it is the best metric?

Lee (2023), section 5.4 and Table 5.5, with BYOL and VICReg, which use no negatives, added.
"""

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared

METHODS = [
    {"pairing": "class"},
    {"pairing": "simclr"},
    {"pairing": "supcon"},
    {"pairing": "simclr", "loss": "byol"},
    {"pairing": "simclr", "loss": "vicreg"},
]

sweep = Sweep(
    name="losses",
    question=__doc__,
    report="losses",
    base=shared.LAPTOP_MANY | shared.MAIN_TASK | shared.GENTLE_VIEWS | {"train.epochs": 5},
    grid={"train": METHODS},
    seeds=3,
    control=True,
    presets={
        "smoke": {"base": shared.SMOKE, "seeds": 1},
        "paper": {
            "base": shared.PAPER | shared.SIMCLR_VIEWS | {"encoder.name": "resnet50"},
            "arms": {
                "CIFAR-10": shared.CIFAR10_PAPER,
                "ImageNet-100": shared.IMAGENET100_PAPER,
                "ImageNet-1k": shared.IMAGENET_PAPER,
            },
            "variables": shared.DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
