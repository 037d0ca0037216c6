from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mi_ray.analysis.page import Plot, Table
from mi_ray.analysis.reports._bit_published import published_text
from mi_ray.analysis.reports.bit_masking import build
from mi_ray.store.manifest import Manifest

GAINS = {"none": 0.0, "bottom": 0.10, "top": -0.10, "random": 0.2}


def trial(seed, code_length=64, converged=True, sign=1, sets=("photos", "digits")):
    for name in sets:
        for strategy, gain in GAINS.items():
            change = sign * gain * (1 + seed / 100) if name == "digits" else 0.0
            yield {
                **dict.fromkeys(["distance", "mean_entropy_bits", "final_loss_nats"], 0.5),
                "trial_id": f"{seed}-{code_length}",
                "seed": seed,
                "code_length": code_length,
                "k": 5,
                "convergence": "paper",
                "converged": converged,
                "dataset": name,
                "in_distribution": name == "photos",
                "strategy": strategy,
                "mask_fraction": 0.0 if strategy == "none" else 0.25,
                "accuracy": 0.5 + change + seed / 1000,
                "train_accuracy": 0.5 + seed / 1000,
                "accuracy_change": change,
                "accuracy_ceiling": 1.0,
                "n_images": 100,
            }


def page_of(*trials):
    results = pd.DataFrame([row for rows in trials for row in rows])
    points = pd.DataFrame({"step": [1, 2], "loss_nats": [1.5, 0.5], "entropy_bits": [0.2, 1.0]})
    curve = results[["trial_id"]].drop_duplicates().merge(points, how="cross")
    return build(
        SimpleNamespace(
            looks=None,
            manifest=Manifest("made up"),
            results=results,
            axes=["code_length"],
            curve=lambda name: curve,
        )
    )


def blocks(page, kind):
    return {block.name: block for part in page.sections for block in part.blocks if isinstance(block, kind)}


def test_verdicts_are_paired_by_seed_and_skip_what_is_excluded():
    misleading = [trial(0, 8, sign=-3), trial(1, 128, converged=False, sign=-3)]
    page = page_of(*map(trial, range(3)), *misleading)
    assert [f.verdict for f in page.findings] == ["supported", "contradicted", "supported", "supported"]
    assert [f.interval.mean for f in page.findings] == pytest.approx([20.2, -10.1, 10.1, 0])
    assert page.findings[0].interval.high == pytest.approx(20.2 + 4.303 * 0.2 / np.sqrt(3), abs=1e-3)
    assert page.findings[0].published.startswith("+21.9 points for k = 5; ahead in 3 of 3")
    assert "4 of 5 trials converged" in page.answer[-1]
    tables = blocks(page, Table)
    assert tables["not_converged"].frame["code_length"].tolist() == [128]
    assert tables["change_k5"].frame["digits"].tolist() == ["10.1 ± 0.1", "-10.1 ± 0.1", "20.2 ± 0.2"]
    assert {"masking", "entropy_percentiles", "change_against_distance"} <= set(blocks(page, Plot))


@pytest.mark.parametrize(("best", "words"), [(0.5, "more: supported"), (0.0, "no more is present")])
def test_class_information_is_judged_by_both_readers(best, words):
    def with_bits(rows):
        for row in rows:
            gain, noise = row["strategy"] == "bottom", row["seed"] / 100 * (row["strategy"] == "top")
            bits = {
                "mi_label_bits": 1 + best * gain + noise,
                "mi_label_linear_bits": 0.5 + 0.5 * gain + noise,
            }
            yield row | bits | {"mi_class_bits": 1.0, "mi_class_saturated": False}

    page = page_of(*(with_bits(trial(seed)) for seed in range(3)))
    assert words in page.sections[1].blocks[-1]


def test_no_verdict_without_convergence():
    page = page_of(*(trial(seed, converged=False) for seed in range(3)))
    assert {finding.verdict for finding in page.findings} == {"cannot tell"}
    assert "No trial converged" in page.notices[0]


def test_one_trial_without_shifted_sets():
    page = page_of(trial(0, sets=["photos"]))
    assert page.findings[0].measured == "not measured"
    assert "shifted.NAME=PATH" in page.notices[0]


@pytest.mark.parametrize(
    ("ks", "means", "ending"),
    [
        ([5, 3, 5], ["+18.2", "+3.6", "+10.7"], "k = 3 and 5; ahead in 4 of 6"),
        ([3, 5, 10, 20], ["+14.2", "+0.5", "+3.7"], "k = 3, 5, 10 and 20; ahead in 6 of 12"),
        ([7], ["+14.2", "+0.5", "+3.7"], "none of which ran here"),
    ],
)
def test_the_paper_s_figure_is_its_mean_over_the_k_that_ran(ks, means, ending):
    texts = [published_text(other, ks) for other in ("top", "random", "none")]
    assert [text.split()[0] for text in texts] == means and ending in texts[1]
