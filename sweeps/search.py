"""Which temperature, learning rate and augmentation give the best features?

The worked example of a search. Optuna proposes each trial, ASHA stops weak ones during training, and
the winner is chosen on validation images and reported on test images.
"""

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared

sweep = Sweep(
    name="search",
    question=__doc__,
    base=shared.LAPTOP_MANY
    | shared.MAIN_TASK
    | shared.GENTLE_VIEWS
    | {"train.pairing": "supcon", "train.epochs": 4},
    sample={
        "train.temperature": {"loguniform": [0.05, 1.0]},
        "train.lr": {"loguniform": [1e-4, 3e-2]},
        "augment.crop_scale": {"uniform": [0.08, 1.0]},
        "augment.jitter": {"uniform": [0.0, 1.5]},
    },
    search={"metric": "accuracy", "trials": 20},
    presets={
        "smoke": {"base": shared.SMOKE | {"train.epochs": 2}, "search": {"trials": 4}},
        "paper": {
            # The paper has no search; this is its CIFAR-10 setting, with the rate left free.
            "base": shared.PAPER | shared.SIMCLR_VIEWS | shared.CIFAR10_PAPER | {"train.pairing": "simclr"},
            "sample": {
                "train.temperature": {"loguniform": [0.05, 1.0]},
                "train.lr": {"loguniform": [1e-3, 1.0]},
                "augment.crop_scale": {"uniform": [0.08, 1.0]},
            },
            "search": {"trials": 100, "grace": 5},
            "variables": shared.DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
