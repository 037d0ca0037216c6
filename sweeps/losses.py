"""Is training on class information the best objective, given that it is the best metric?

Lee (2023), section 5.4 and Table 5.5, with BYOL and VICReg, which use no negatives, added. The class
loss runs without augmentation, as published, and with it, so that each comparison changes one thing.
"""

from mi_ray import Sweep
from mi_ray.config.claims import ACCURACY_MARGIN
from mi_ray.sweeps import _presets as shared

VICREG = {"pairing": "simclr", "loss": "vicreg"}
METHODS = [
    {"pairing": "class"},
    {"pairing": "simclr"},
    {"pairing": "supcon"},
    {"pairing": "simclr", "loss": "byol"},
    VICREG,
    {"pairing": "class", "augment_class": True},
]

sweep = Sweep(
    name="losses",
    question=__doc__,
    report="losses",
    base=shared.LAPTOP_MANY | shared.MAIN_TASK | shared.GENTLE_VIEWS | {"train.epochs": 5},
    grid={"train": METHODS},
    seeds=3,
    control=shared.BASELINES,
    claims={
        "unsupervised_matches": {"rule": "not below", "margin": ACCURACY_MARGIN},
        "supcon_beats_class": {"rule": "above", "margin": ACCURACY_MARGIN},
    },
    earlier_editions=[shared.first_edition(grid={"train": METHODS[:-1]})],
    presets={
        "laptop": {"base": shared.HARD},
        "smoke": {"base": shared.SMOKE, "seeds": 1},
        "paper": {
            "base": shared.PAPER | shared.SIMCLR_VIEWS | {"encoder.name": "resnet50"},
            # Under SGD, VICReg's large loss diverges unless its gradient is clipped.
            "grid": {
                "train": [each | {"clip_gradients": 3.0} if each == VICREG else each for each in METHODS]
            },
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
