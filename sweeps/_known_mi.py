"""Settings that the chapter 4 sweeps have in common."""

from mi_ray.config.resolve import flatten

DIGITS, PHOTOS = {"name": "digits", "classes": [0, 1], "size": 8}, {"name": "photos", "n_train": 2048}
MNIST, CIFAR10 = (
    {"name": "mnist", "path": "${mnist}", "classes": [0, 1]},
    {"name": "cifar10", "path": "${cifar10}"},
)
TEXT = {"data.domain": "text", "data.text": "${text}"}

SAME_BITS = 0.25  # "no effect" means within an eighth of a step of the published staircase

# A short run needs a critic that learns quickly.
QUICK_CRITIC = flatten({"critic": {"width": 48, "lr": 0.002, "centre": True}})
PAPER = flatten(
    {
        "data": {"sources": 10, "side": 64},
        "staircase.steps": 4000,
        "critic": {"width": 256, "lr": 0.0005, "centre": False},
    }
)
PAPER_PATHS = {"mnist": "data/mnist", "cifar10": "data/cifar10", "text": "data/imdb/bert_finetuned.npz"}
