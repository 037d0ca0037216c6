"""Sweeps whose trials train nothing: each one's numbers come from a function of its config."""

import numpy as np

from mi_ray.analysis import report
from mi_ray.analysis.page import Page
from mi_ray.config.resolve import plain
from mi_ray.trainables import encoder
from mi_ray.trial import Outcome


def noise(config, *keys):
    """The same whenever the seed and these settings are."""
    return np.random.default_rng([config["seed"], *(round(1e6 * config[key]) for key in keys)]).normal()


def make_up(monkeypatch, truth, figures=False):
    """`truth(config)` gives a trial's row, or its rows. Returns the list of the configs that have run."""
    ran = []

    def run(config, context):
        ran.append(plain(config))
        rows = truth(plain(config))
        return Outcome(
            rows if isinstance(rows, list) else [{"task": "color"} | rows], info={"precision": "float32"}
        )

    monkeypatch.setattr(encoder, "run", run)
    if not figures:
        monkeypatch.setattr(report, "_build", lambda study: Page("", ["No figures here."]))
        monkeypatch.setattr(report, "effects_lead", lambda study: None)
    return ran
