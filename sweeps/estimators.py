"""Which estimator of MI, with which critic, can be trusted on which kind of data?

The true MI climbs a staircase from 2 to 10 bits, while a critic learns from a fresh batch at each step.
Lee (2023), sections 4.3.1 and 4.3.3, and figure 4.4. Text joins with --set text=FILE."""

from mi_ray import Sweep
from mi_ray.config.claims import BITS_MARGIN
from mi_ray.config.estimator_names import ESTIMATOR_NAMES
from mi_ray.sweeps._known_mi import DIGITS, MNIST, PAPER, PAPER_PATHS, QUICK_CRITIC, SAME_BITS, TEXT

sweep = Sweep(
    name="estimators",
    question=__doc__,
    trainable="estimator",
    report="estimators",
    base={
        **QUICK_CRITIC,
        "critic.lr": 0.005,
        "data.side": 20,
        "staircase.steps": 100,
        "classical": {"rows": 500, "repeats": 2},
    },
    grid={"estimator": list(ESTIMATOR_NAMES), "critic.name": ["inner", "bilinear", "separable", "joint"]},
    arms={
        "gaussian": {"data.domain": "gaussian"},
        "image": {"data.domain": "image", "data.images": DIGITS},
        # On 7,680 columns a bilinear critic has 59 million weights: too many for a laptop.
        "text": TEXT | {"critic.name": "joint"},
        "mixed": {
            "data.domain": "mixed",
            "data.images": DIGITS,
            "data.text": "${text}",
            "critic.name": "joint",
        },
    },
    variables={"text": None},
    seeds=3,
    claims={
        "joint_critic": {"rule": "above", "margin": BITS_MARGIN},
        "joint_beats_bilinear": {"rule": "above", "margin": BITS_MARGIN},
        "joint_beats_inner": {"rule": "above", "margin": BITS_MARGIN},
        "mine_needs_joint": {"rule": "above", "margin": BITS_MARGIN},
        "bilinear_smile_is_low": {"rule": "below", "margin": SAME_BITS},
        "bilinear_smile_holds": {"rule": "not below", "margin": SAME_BITS},
        "infonce_is_robust": {"rule": "no effect", "margin": SAME_BITS},
        "mixed_like_text": {"rule": "no effect", "margin": SAME_BITS},
        "smile_is_best": {"rule": "above", "margin": BITS_MARGIN},
        "easier_than_gaussians": {"rule": "above", "margin": BITS_MARGIN},
        "dv_explodes": {"rule": "above", "margin": BITS_MARGIN},
        "nwj_beats_smile": {"rule": "above", "margin": BITS_MARGIN},
    },
    presets={
        "smoke": {
            "base": {"staircase": {"steps": 8, "bits": [2, 6]}, "critic.width": 16, "classical.rows": 100},
            "grid": {"estimator": ["infonce", "smile-5", "ksg"], "critic.name": ["separable", "joint"]},
            "seeds": 1,
        },
        "paper": {
            "base": PAPER | {"classical": {"rows": 2000, "repeats": 8}},
            "arms": {
                "gaussian": {"data.domain": "gaussian"},
                "image": {"data.domain": "image", "data.images": MNIST},
                "text": TEXT,
                "mixed": {
                    "data": {"domain": "mixed", "images": MNIST, "text": "${text}", "side": 80, "width": 96}
                },
            },
            "variables": PAPER_PATHS,
        },
    },
)

if __name__ == "__main__":
    sweep.main()
