"""Does a contrastive encoder keep only the information that its positive pairs share?

Lee (2023), section 5.3.3. Each CDP image has a colour, a digit and a position. An encoder is trained
on pairs that share one of them, or all three, and is then measured on each.
"""

from mi_ray import Sweep
from mi_ray.config.claims import ACCURACY_MARGIN, BITS_MARGIN
from mi_ray.sweeps._presets import BASELINES, CDP_PAPER, DATA_PATHS, LAPTOP, PAPER, SMOKE, first_edition

sweep = Sweep(
    name="infomin",
    question=__doc__,
    report="infomin",
    base=LAPTOP | {"train.epochs": 5},
    grid={"train.pairing": ["class:*"]},  # one pairing for each task of the data
    seeds=3,
    control=BASELINES,
    claims={
        "keeps_unshared": {"rule": "above", "margin": BITS_MARGIN},
        "position_always": {"rule": "not below", "margin": ACCURACY_MARGIN},
        "sharing_is_harmless": {"rule": "not below", "margin": ACCURACY_MARGIN},
    },
    earlier_editions=[first_edition()],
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
