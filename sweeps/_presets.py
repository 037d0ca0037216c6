"""Settings that the chapter 5 sweeps have in common, as dotted keys. Presets are laid over `LAPTOP`."""

from typing import Any

from mi_ray.config.claims import TAU_MARGIN
from mi_ray.config.resolve import flatten

LAPTOP = {"data.size": 32, "critic.steps": 90, "measure.view_images": 512}
LAPTOP_MANY = LAPTOP | {"data.n_train": 4096, "data.n_val": 512}  # for sweeps with many trials
# Chosen from the baselines alone: on every task, a supervised encoder is at least 10 points ahead of pixels
# and of the untrained encoder, and under 99%. docs/methods.md has the figures.
HARD = {"data.difficulty": 0.25}
MAIN_TASK = {"measure.tasks": "main"}
ACCURACY_AND_BITS = {"measure.only": "probe,mi_class,collapse", "critic.steps": 30}  # for all four tasks

BASELINES = ["untrained", "pixels"]
# In Table 5.3, Lee calls a mean r of 0.447 ineffective, and same-class MI's lowest is 0.634.
HIGH_CORRELATION = 0.5
METRIC_CLAIMS = {
    "mi_ranks": {"rule": "above", "margin": TAU_MARGIN},
    "mi_ranks_best": {"rule": "above", "margin": TAU_MARGIN},
    "mi_correlates": {"rule": "above", "margin": HIGH_CORRELATION},
    "mi_correlates_best": {"rule": "above", "margin": TAU_MARGIN},
}


def first_edition(laptop: dict[str, Any] | None = None, **every: Any) -> dict[str, dict[str, Any]]:
    """For each preset, the keys that give the trials of a folder from before pixels and `HARD`."""
    every = {"control": True} | every
    return {
        "smoke": every,
        "paper": every,
        "laptop": every | {"base": dict.fromkeys(HARD, 0) | (laptop or {})},
    }


SMOKE = flatten(
    {
        "data": {"n_train": 256, "n_val": 128, "n_test": 128},
        "train": {"epochs": 1},
        "critic": {"batch_size": 32, "steps": 10},
        "measure": {"view_images": 32, "views": 2},
    }
)

# Lee (2023), appendix A.1. The gentle views are those for CDP, whose labels a flip or grey would erase.
_VIEW_KEYS = [
    f"augment.{key}" for key in ("crop_scale", "jitter_probability", "flip_probability", "grey_probability")
]
GENTLE_VIEWS = dict(zip(_VIEW_KEYS, (0.5, 0.5, 0.0, 0.0), strict=True))
SIMCLR_VIEWS = dict(zip(_VIEW_KEYS, (0.08, 0.8, 0.5, 0.2), strict=True))
IMAGENET_VIEWS = {"jitter": 1.0, "crop_scale": 0.2, "blur_kernel": 23}

# Section 5.2. Its rate of 0.001 is far below common SimCLR recipes.
PAPER_MEASURES = flatten(
    {
        "critic": {"steps": None, "epochs": 30, "patience": 0, "hidden": 512, "dim": 128},
        "measure": {"only": None, "view_images": 50_000, "views": 4},
    }
)
PAPER = PAPER_MEASURES | flatten(
    {
        "encoder.name": "resnet18",
        "train": {"optimizer": "sgd", "lr": 0.001, "weight_decay": 1e-4, "warmup": 0.03},
        "train.epochs": 100,
        "train.batch_size": 256,
        "train.head_hidden": 512,
        "train.head_dim": 128,
    }
)

DATA_PATHS = {name: f"data/{name}" for name in ("mnist", "cifar10", "cifar100", "imagenet", "imagenet100")}
CDP_PAPER = flatten(
    {
        "data": {
            "digits": "${mnist}",
            "backgrounds": "${imagenet}",
            "n_train": 50_000,
            "n_val": 5000,
            "n_test": 10_000,
        }
    }
)
CIFAR10_PAPER = {"data.name": "cifar10", "data.path": "${cifar10}", "train.temperature": 0.5}
IMAGENET100_PAPER = flatten(
    {
        "data": {"name": "imagenet100", "path": "${imagenet100}", "size": 224},
        "train": {"batch_size": 128, "lr": 0.4, "weight_decay": 2e-5, "warmup": 0.1},
        "augment": IMAGENET_VIEWS,
        "measure.augment": IMAGENET_VIEWS,
        "critic.batch_size": 512,
    }
)
IMAGENET_PAPER = IMAGENET100_PAPER | {"data.name": "imagenet", "data.path": "${imagenet}"}
