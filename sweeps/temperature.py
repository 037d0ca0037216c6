"""Which metric predicts accuracy across temperatures, encoders and losses?

Lee (2023), section 5.3.2. Supervised and unsupervised encoders are ranked apart as well as together.
"""

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared

sweep = Sweep(
    name="temperature",
    question=__doc__,
    report="temperature",
    base=shared.LAPTOP_MANY | shared.MAIN_TASK | shared.GENTLE_VIEWS | {"train.epochs": 4},
    grid={
        "train.pairing": ["simclr", "class"],
        "encoder.name": ["small_cnn", "small_cnn_narrow"],
        "train.temperature": [0.1, 0.3, 1.0],
    },
    seeds=3,
    control=shared.BASELINES,
    claims=shared.METRIC_CLAIMS
    | {"bounds_do_not_predict": {"rule": "no effect", "margin": shared.HIGH_CORRELATION}},
    earlier_editions=[shared.first_edition()],
    presets={
        "laptop": {"base": shared.HARD},
        "smoke": {"base": shared.SMOKE | {"encoder.name": "small_cnn_narrow"}, "seeds": 1},
        "paper": {
            "base": shared.PAPER | shared.SIMCLR_VIEWS,
            "grid": {"encoder.name": ["resnet18", "resnet50"]},
            "arms": {
                "CDP": shared.CDP_PAPER | {"train.temperature": {"grid_search": [0.1, 0.2, 0.3]}},
                "CIFAR-10": shared.CIFAR10_PAPER | {"train.temperature": {"grid_search": [0.1, 0.3, 0.5]}},
                "ImageNet-100": shared.IMAGENET100_PAPER
                | {"train.temperature": {"grid_search": [0.1, 0.2, 0.3]}},
            },
            "variables": shared.DATA_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
