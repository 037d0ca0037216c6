"""Which bits of a learned code survive a shift of distribution?

An encoder describes an image in a few bits, so that a distinguisher can pick it out of k candidates.
Both then meet unfamiliar images, with the lowest-entropy, the highest-entropy or random bits masked.
Schoots & Cope (2023), appendices A to C."""

from mi_ray import Sweep
from mi_ray.config.claims import ACCURACY_MARGIN, BITS_MARGIN

FRACTIONS = [0.125, 0.25, 0.5, 0.75, 1]
FIRST_LAPTOP = {
    "base": {
        "data.name": "photos",
        "shifted": {"cdp": "cdp", "patches": "none"},
        "network": {"sharpness": 4, "noise": 1.5, "dropout": 0.1},
        "train": {"batch_size": 16, "precision": "auto"},
        "mask": {"games": 1000, "fractions": FRACTIONS},
        "critic.sets": "all",
    },
    "grid": {"code_length": [32, 128], "k": [3, 5]},
    "seeds": 3,
}

sweep = Sweep(
    name="bit_masking",
    question=__doc__,
    trainable="bit_masking",
    report="bit_masking",
    base={
        "data.name": "photos",
        "shifted": {"digits": {"name": "digits"}, "cdp": {"name": "cdp"}},
        # Short training needs a sharper, noisier channel, or its soft bits stay far from the hard ones.
        "network": {"channels": 16, "sharpness": 4, "noise": 1.5},
        "train": {"epochs": 1, "batch_size": 16, "schedule": "decay"},
        "convergence": "code",
        "mask": {"games": 1000, "images": 2048, "fractions": FRACTIONS},
        "critic": {"batch_size": 64, "steps": 100},
    },
    grid={"code_length": [32, 128], "k": [3, 5]},
    seeds=3,
    claims={
        "beats_top": {"rule": "above", "margin": ACCURACY_MARGIN},
        "beats_random": {"rule": "above", "margin": ACCURACY_MARGIN},
        "beats_none": {"rule": "above", "margin": ACCURACY_MARGIN},
        "no_overfitting": {"rule": "not below", "margin": ACCURACY_MARGIN},
        "classes_in_top_bits": {"rule": "above", "margin": BITS_MARGIN},
    },
    earlier_editions=[{"laptop": FIRST_LAPTOP}],
    presets={
        # Chosen on unmasked accuracy on familiar images and on cost, with a seed that the run does not use.
        "laptop": {
            "base": {
                "data.name": "cdp",  # many patches of the photographs are flat, which caps their game at 0.92
                "shifted": {"cdp": "none", "patches": {"name": "photos"}},
                # Nearly hard from the first step: one epoch is too short for noise to harden the bits.
                "network": {"sharpness": 30, "noise": 0.04, "dropout": 0},
                "train": {"batch_size": 32, "precision": "float32"},  # too small to gain from bfloat16
                "mask": {"games": 600, "fractions": [0.25, 0.5, 1]},
                "critic.sets": "none",
            },
            "grid": {"code_length": [64], "k": [3, 5, 10, 20]},
            "seeds": 8,
        },
        "smoke": {
            "base": {
                "data": {"size": 16, "n_train": 256, "n_val": 32, "n_test": 64},
                "shifted.digits": {"n_train": 48, "n_val": 16, "n_test": 32},
                "shifted.cdp": {"n_train": 32, "n_val": 16, "n_test": 32},
                "network.channels": 8,
                "mask": {"games": 60, "fractions": [0.25, 0.5]},
                "critic.steps": 3,
            },
            "grid": {"code_length": [16], "k": [3]},
            "seeds": 1,
        },
        "paper": {
            "base": {
                "data.name": "cifar10",
                "shifted": {
                    "digits": "none",
                    "cdp": "none",
                    "mnist": {"name": "mnist", "path": "data/mnist"},
                    "histology": {"path": "data/colorectal_histology"},
                    "plant_village": {"path": "data/plant_village"},
                },
                "network": {"channels": 64, "sharpness": 1, "noise": 0.5},
                "train": {"epochs": 10, "batch_size": 64, "schedule": "constant"},
                "convergence": "paper",
                "mask": {"games": 10_000, "images": 10_000, "fractions": [n / 20 for n in range(1, 21)]},
                "critic": {"batch_size": 256, "steps": None},
            },
            "grid": {"code_length": [8, 16, 32, 64, 128, 256, 512], "k": [3, 5, 10, 20]},
        },
    },
)

if __name__ == "__main__":
    sweep.main()
