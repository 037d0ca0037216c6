"""The runs behind docs/findings.md, the most valuable first. Their rules and margins are the sweeps' own.

Data and lengths were chosen by whether a claim can show, from baselines and one ordinary encoder, before any
verdict. Probe accuracy in % on all / colour / digit / position, and the paper's critic on all; one seed:

    CDP of MNIST over CIFAR-10     pixels                 untrained            trained
    difficulty 0.25, 4,096 images  58/75/41/46, 2.0 bits  39/67/41/70          class 72/93/65/95; SimCLR 44/79/44/73
    difficulty 0.5, 8,192 images   46, 1.1 bits                                class 77, 4.0 bits

So at 0.25 both kinds of training pass both baselines on each attribute, which SimCLR does not on the offline
CDP. Only at 0.5 do pixels stay under K=2's limit of 1.58 bits. On CIFAR-10, SimCLR's k-NN gains 16 points.

Each run's most seeds are set so that all runs together stay within 12 core-hours, even if no claim is decided.
"""

from dataclasses import dataclass
from typing import Any

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared
from mi_ray.sweeps._known_mi import DIGITS, PHOTOS
from mi_ray.sweeps.batch_size import arms as batch_arms
from mi_ray.sweeps.estimator_factors import arms as factor_arms
from mi_ray.sweeps.losses import VICREG

# variable -> what its option takes
DATA = {
    "cifar10": "A torchvision CIFAR-10 root, or a folder with train.npz and test.npz",
    "mnist": "A torchvision MNIST root",
    "pacs_art": "PACS's art paintings: class folders or an .npz",
    "imdb": "An .npz of BERT's `embeddings` of IMDB reviews, with their `labels`",
    "histology": "Colorectal histology tiles: class folders or an .npz",
    "plant_village": "PlantVillage's leaves: class folders or an .npz",
}


@dataclass(frozen=True)
class FindingsRun:
    sweep: Sweep
    # Estimates at the first look and at most, for one core on which a default trial takes 25 s.
    minutes: tuple[int, int]
    preset: str = "laptop"
    claims: tuple[str, ...] = ()  # those that it is run for; by default, all of its sweep's

    @property
    def data(self) -> list[str]:
        return list(self.sweep.layer.variables or ())

    def covers(self, report: str, claim: str) -> bool:
        return report == self.sweep.report and claim in (self.claims or self.sweep.claims)


def _run(
    name: str, extends: str, data: str, seeds: tuple[int, int], minutes: tuple[int, int], **keys: Any
) -> FindingsRun:
    """`seeds`: those of the first look, and the most that `decide` may give to the claims still open."""
    own = {key: keys.pop(key) for key in ("preset", "claims") if key in keys}
    keys |= {"decide": {"max_seeds": seeds[1]}} if seeds[1] > seeds[0] else {}
    sweep = Sweep(name, seeds=seeds[0], extends=extends, variables=dict.fromkeys(data.split()), **keys)
    return FindingsRun(sweep, minutes, **own)


def _networks(name: str, sides: list[int], layer: str | None = None) -> list[dict[str, Any]]:
    return [{"name": name, "input_size": side} | ({"layer": layer} if layer else {}) for side in sides]


def _masking(name: str, ks: list[int], seeds: tuple[int, int], minutes: tuple[int, int]) -> FindingsRun:
    """A fifth of the paper's epochs and half its channels, so the channel is sharper."""
    shifted = ["mnist", "histology", "plant_village"]
    base = {
        "data.path": "${cifar10}",
        **{f"shifted.{each}.path": f"${{{each}}}" for each in shifted},
        "network": {"channels": 32, "sharpness": 4},
        "train": {"epochs": 2, "batch_size": 32, "games_per_image": 2, "schedule": "decay"},
        "mask": {"games": 3000, "images": 3000, "fractions": [0.25]},
        "critic.sets": "none",
    }
    data, grid = " ".join(["cifar10", *shifted]), {"code_length": [128], "k": ks}
    return _run(name, "bit_masking", data, seeds, minutes, preset="paper", base=base, grid=grid)


def _factors() -> dict[str, Any]:
    """The ends of each factor. A claim of failure gets the paper's steps, since a critic may only be slow."""
    ends = {"depth": [1, 4], "sources": [1, 49], "side": [10, 100], "nuisance": [0, 1]}
    return {
        name: arm | ({"staircase.steps": 4000} if name.startswith(("sources", "nuisance")) else {})
        for name, arm in factor_arms(DIGITS, PHOTOS, **ends).items()
    }


REAL_CDP = {"data.digits": "${mnist}", "data.backgrounds": "${cifar10}", **shared.HARD}
CIFAR10 = {"data": {"name": "cifar10", "path": "${cifar10}", "difficulty": 0}, **shared.SIMCLR_VIEWS}
# Four networks, since few are small enough for a CPU. Other input sizes and layers make more encoders of them.
ENCODERS = [
    *_networks("timm/resnet18.a1_in1k", [32, 64, 96]),
    *_networks("timm/resnet18.a1_in1k", [64], "layer3"),
    *_networks("timm/resnet50.a1_in1k", [32, 64, 96]),
    *_networks("timm/resnet50.a1_in1k", [64], "layer3"),
    *_networks("facebook/dinov2-small", [42, 56, 70, 98]),
    *_networks("google/vit-base-patch16-224", [32, 48, 64]),
]
BOUNDS = ["dv", "nwj", "infonce", "js", "mine", "smile-1", "smile-5", "smile-inf"]
CLIMBING = {"critic.lr": 0.002, "staircase.bits": [4, 10], "staircase.steps": 1500}
OF_CRITICS = ("joint_critic", "joint_beats_bilinear", "joint_beats_inner")
OF_REAL_CRITICS = (*OF_CRITICS, "bilinear_smile_holds")
OF_ESTIMATORS = ("smile_is_best", "nwj_beats_smile", "easier_than_gaussians", "dv_explodes")

_DECLARED = [
    _run(
        "infomin-mnist",
        "infomin",
        "mnist cifar10",
        (4, 16),
        (7, 30),
        base=REAL_CDP | shared.ACCURACY_AND_BITS,
    ),
    _run(
        "batch_size-mnist",
        "batch_size",
        "mnist cifar10",
        (4, 14),
        (17, 59),
        base=REAL_CDP | {"data.difficulty": 0.5, "measure.only": "probe,mi_class,collapse"},
        grid={"train.batch_size": [2, 256]},
        arms=batch_arms(256),
    ),
    _run(
        "losses-cifar",
        "losses",
        "cifar10",
        (4, 14),
        (17, 40),
        base=CIFAR10 | shared.ACCURACY_AND_BITS | {"train.epochs": 6},
        grid={
            "train": [
                {"pairing": "class", "augment_class": True},
                {"pairing": "simclr"},
                {"pairing": "supcon"},
                VICREG,
            ]
        },
    ),
    _run(
        "augmentation-mnist",
        "augmentation",
        "mnist cifar10",
        (4, 20),
        (20, 78),
        base=REAL_CDP | {"train.epochs": 10},
    ),
    _run(
        "temperature-cifar",
        "temperature",
        "cifar10",
        (4, 20),
        (18, 88),
        base=CIFAR10 | {"data.limit": 6000, "train.epochs": 5},
    ),
    _run(
        "negatives-cifar",
        "negatives",
        "cifar10 pacs_art",
        (4, 30),
        (19, 112),
        base=CIFAR10 | {"data.classes": [0, 1, 2, 3, 4], "train.epochs": 8},
        grid={"negatives": [None, {"classes": [5, 6, 7, 8, 9]}, "${pacs_art}", "noise"]},
    ),
    _run(
        "pretrained-cifar",
        "pretrained",
        "cifar10",
        (1, 1),
        (23, 23),
        # A single name takes the place of the sweep's own axis.
        base={"data": CIFAR10["data"] | {"size": 32, "limit": 1500}, "encoder.name": ENCODERS[0]["name"]},
        grid={"encoder": ENCODERS},
    ),
    _masking("bits-k3-k5", [3, 5], (4, 10), (17, 43)),
    _masking("bits-k10-k20", [10, 20], (4, 7), (27, 47)),
    _run(
        "critics-gaussian",
        "estimators",
        "",
        (3, 3),
        (4, 4),
        base=CLIMBING | {"staircase.steps": 1000},
        grid={"estimator": ["nwj", "js", "smile-5"], "arm": ["gaussian"]},
        claims=(*OF_CRITICS, "bilinear_smile_is_low"),
    ),
    _run(
        "estimators",
        "estimators",
        "imdb",
        (3, 4),
        (36, 48),
        base=CLIMBING | {"text": "${imdb}"},
        grid={"estimator": BOUNDS, "arm": ["gaussian", "image", "text"]},
        claims=(*OF_REAL_CRITICS, "infonce_is_robust", "mine_needs_joint", *OF_ESTIMATORS),
    ),
    # Two sources keep a bilinear critic of text small, and 32×48 pixels match their 1,536 columns.
    _run(
        "critics-text",
        "estimators",
        "imdb",
        (3, 6),
        (10, 20),
        base={
            "text": "${imdb}",
            "data": {"sources": 2, "side": 32, "width": 48},
            "critic.lr": 0.0005,
            "staircase": {"bits": [1.5], "steps": 1500},
        },
        grid={
            "estimator": ["nwj", "js", "smile-5"],
            "critic.name": ["inner", "bilinear", "separable", "joint"],
            "arm": ["text", "mixed"],
        },
        claims=(*OF_REAL_CRITICS, "mixed_like_text"),
    ),
    _run(
        "representations",
        "representations",
        "imdb",
        (3, 6),
        (14, 28),
        base={"text": "${imdb}", "staircase.steps": 1200},
        grid={"estimator": ["infonce"]},
    ),
    _run(
        "estimator_factors",
        "estimator_factors",
        "imdb",
        (3, 3),
        (29, 29),
        base={"text": "${imdb}", "staircase.steps": 1500},
        grid={"estimator": ["infonce"]},
        arms=_factors(),
    ),
    _run("temperature-mnist", "temperature", "mnist cifar10", (4, 12), (17, 50), base=REAL_CDP),
    _run("bit_masking", "bit_masking", "", (8, 8), (13, 13)),
    _run("infomin", "infomin", "", (3, 3), (7, 7)),
]
RUNS = {run.sweep.name: run for run in _DECLARED}
