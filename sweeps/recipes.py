"""Which training method gives the best encoder?

The nine built-in methods, each against SimCLR. `laptop` runs each briefly, with mild views. `paper` has solo-learn's
CIFAR-10 recipes for ResNet-18, and SupContrast's for the supervised one.
"""

from typing import Any

from mi_ray import Sweep
from mi_ray.methods.configs import METHODS
from mi_ray.sweeps import _presets as shared

MEASURED = shared.MAIN_TASK | {"measure.only": "probe,knn,mi_label,mi_label_linear,mi_class,rankme,collapse"}

CIFAR10 = {
    "data": {"name": "cifar10", "path": "${cifar10}"},
    "encoder": {"name": "resnet18", "stem": "solo-learn"},
    "encoder.mean": [0.4914, 0.4822, 0.4465],
    "encoder.std": [0.2470, 0.2435, 0.2616],
    "train": {"epochs": 1000, "batch_size": 256, "warmup": 0.01, "clip_gradients": None},
}
WEAK = {"crop_scale": 0.08, "blur_kernel": 13}
STRONG = WEAK | {"jitter": 1.0}
ASYMMETRIC = {"crop_scale": 0.08, "jitter_saturation": 0.5}


def _recipe(
    name: str, optimizer: str, lr: float, decay: float, augment: Any, **method: Any
) -> dict[str, Any]:
    tuning = {"lars_trust": 0.02, "lars_clip": True} if optimizer == "lars" else {"decay_all": True}
    train = {"optimizer": optimizer, "lr": lr, "weight_decay": decay, **tuning}
    views = {"views": [{}, {"solarize_probability": 0.2}]} if augment is ASYMMETRIC else {}
    return {"method": {"name": name, **method}, "train": train, "augment": augment, **views}


PLAIN_HEAD = {"head_hidden": 2048, "head_dim": 256, "head_norm": "none"}
WIDE_HEAD = {"head_hidden": 2048, "head_dim": 2048, "head_layers": 3}
# fmt: off
RECIPES = [
    _recipe("simclr", "lars", 0.4, 1e-4, STRONG, **PLAIN_HEAD, temperature=0.2),
    _recipe("moco", "sgd", 0.3, 1e-4, WEAK, **PLAIN_HEAD, temperature=0.2, queue=32768,
            momentum=0.99, final_momentum=0.999),
    _recipe("byol", "lars", 1.0, 1e-5, ASYMMETRIC, head_hidden=4096, head_dim=256, predictor_hidden=4096,
            momentum=0.99, final_momentum=1.0),
    _recipe("simsiam", "sgd", 0.5, 1e-5, WEAK, **WIDE_HEAD, predictor_hidden=512),
    _recipe("barlow_twins", "lars", 0.3, 1e-4, ASYMMETRIC, **WIDE_HEAD, redundancy=0.0051, scale=0.1),
    # solo-learn sums the variance term over the two views, where the paper takes its mean.
    _recipe("vicreg", "lars", 0.3, 1e-4, {"crop_scale": 0.2, "jitter_saturation": 0.5, "solarize_probability": 0.1},
            **WIDE_HEAD, variance=50.0),
    _recipe("dino", "lars", 0.3, 1e-6, ASYMMETRIC, **PLAIN_HEAD, head_layers=3, prototypes=4096,
            teacher_temperature=0.07, frozen_prototypes=0.001, momentum=0.9995, final_momentum=1.0),
    _recipe("supcon", "sgd", 0.4, 1e-5, STRONG, **PLAIN_HEAD, temperature=0.2),
    _recipe("supervised", "sgd", 0.2, 1e-4, {"crop_scale": 0.2}) | {"train.epochs": 500, "train.warmup": 0},
]
# fmt: on

sweep = Sweep(
    name="recipes",
    question=__doc__,
    report="recipes",
    base=MEASURED,
    seeds=3,
    control=shared.BASELINES,
    presets={
        "smoke": {
            "base": shared.SMOKE | {"data.size": 16},
            "grid": {"method.name": ["simclr", "dino", "supervised"]},
            "seeds": 1,
        },
        "laptop": {
            "base": shared.LAPTOP_MANY | shared.HARD | shared.GENTLE_VIEWS | {"train.epochs": 5},
            "grid": {"method.name": list(METHODS)},
        },
        "paper": {
            "base": CIFAR10,
            "arms": {recipe["method"]["name"]: recipe for recipe in RECIPES},
            "variables": {"cifar10": shared.DATA_PATHS["cifar10"]},
        },
    },
)

if __name__ == "__main__":
    sweep.main()
