"""Settings that the chapter 5 sweeps have in common. Each is laid over `LAPTOP`."""

from typing import Any

from mi_ray.config.resolve import flatten

Settings = dict[str, Any]

LAPTOP: Settings = {"data.size": 32, "critic.steps": 90, "measure.view_images": 512}
# For sweeps with many trials: one task, fewer images.
LAPTOP_MANY: Settings = LAPTOP | {"data.n_train": 4096, "data.n_val": 512}

SMOKE = flatten(
    {
        "data": {"n_train": 256, "n_val": 128, "n_test": 128},
        "train.epochs": 1,
        "critic": {"batch_size": 32, "steps": 10},
        "measure": {"view_images": 32, "views": 2},
    }
)

# Lee (2023), section 5.2 and appendix A.1. The rate of 0.001 is far below common SimCLR recipes.
PAPER = flatten(
    {
        "encoder.name": "resnet18",
        "train": {
            "optimizer": "sgd",
            "lr": 0.001,
            "weight_decay": 1e-4,
            "warmup": 0.03,
            "head_hidden": 512,
            "head_dim": 128,
        },
        "train.epochs": 100,
        "train.batch_size": 256,
        "critic": {"steps": None, "epochs": 30, "patience": 0, "hidden": 512, "dim": 128},
        "measure.view_images": 50_000,
    }
)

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
CIFAR10_PAPER: Settings = {"data.name": "cifar10", "data.path": "${cifar10}", "train.temperature": 0.5}

_IMAGENET_VIEWS = {"jitter": 1.0, "crop_scale": 0.2, "blur_kernel": 23}
IMAGENET100_PAPER = flatten(
    {
        "data": {"name": "imagenet100", "path": "${imagenet100}", "size": 224},
        "train": {"batch_size": 128, "lr": 0.4, "weight_decay": 2e-5, "warmup": 0.1},
        "augment": _IMAGENET_VIEWS,
        "measure.augment": _IMAGENET_VIEWS,
        "critic.batch_size": 512,
    }
)
IMAGENET_PAPER = IMAGENET100_PAPER | {"data.name": "imagenet", "data.path": "${imagenet}"}

DATA_PATHS: Settings = {
    name: f"data/{name}" for name in ("mnist", "cifar10", "cifar100", "imagenet", "imagenet100")
}
