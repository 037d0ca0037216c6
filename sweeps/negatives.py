"""Must negatives come from the training data, or can another set do better?

Lee (2023), section 5.4. The positives stay the same. The negatives are the batch itself (`none`), a
related set, unrelated images, or noise. Any image set can be tried: `--grid negatives=none,PATH`.
"""

from typing import Any

from mi_ray import Sweep
from mi_ray.sweeps import _presets as shared

MARGIN = 0.5  # points: the paper's own smaller gain is 0.78
PACS = {domain: f"${{pacs}}/{domain}" for domain in ("cartoon", "art_painting", "photo", "sketch")}


def other_sets(related: dict[str, Any]) -> dict[str, Any]:
    sets = [None, {"name": "cdp", "glyphs": [6, 7, 8, 9], **related}, "photos", "noise"]
    return {"negatives": {"grid_search": sets}}


def halves(name: str, classes: int) -> dict[str, Any]:
    """The first half of the classes is the data, and the second half is the related set."""
    related = {"classes": list(range(classes // 2, classes))}
    sets = [None, related, *(f"${{{domain}}}" for domain in PACS), "noise"]
    data = {"name": name, "path": f"${{{name}}}", "classes": list(range(classes // 2))}
    return {"data": data, "negatives": {"grid_search": sets}}


sweep = Sweep(
    name="negatives",
    question=__doc__,
    report="negatives",
    base=shared.LAPTOP_MANY | shared.GENTLE_VIEWS | shared.ACCURACY_AND_BITS | {"train.epochs": 4},
    grid=other_sets({}),
    seeds=3,
    control=shared.BASELINES,
    claims={
        "related_help": {"rule": "above", "margin": MARGIN},
        "unrelated_harm": {"rule": "below", "margin": MARGIN},
        "noise_harms": {"rule": "below", "margin": MARGIN},
    },
    earlier_editions=[shared.first_edition(laptop=other_sets({}))],
    presets={
        "laptop": {"base": shared.HARD | other_sets({"difficulty": shared.HARD["data.difficulty"]})},
        "smoke": {"base": shared.SMOKE, "seeds": 1},
        "paper": {
            "base": shared.PAPER | shared.SIMCLR_VIEWS | {"train.temperature": 0.5},
            "arms": {"CIFAR-5A": halves("cifar10", 10), "CIFAR-50A": halves("cifar100", 100)},
            "variables": shared.DATA_PATHS | {"pacs": "data/PACS"} | PACS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
