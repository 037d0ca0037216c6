"""Reports on made-up results whose right answer is known."""

import numpy as np
import pytest

from mi_ray import Sweep
from mi_ray.analysis.reports import augmentation, batch_size, general, infomin, losses, negatives, temperature
from mi_ray.analysis.study import Study
from mi_ray.store.folder import TrialState
from mi_ray.store.records import Record
from mi_ray.tune.launch import Launch

TASKS = ["all", "color", "digit", "position"]


def study_of(name, tmp_path, truth, tasks=TASKS[:1], seeds=3):
    """`truth(config, task)` gives a row's numbers; each seed adds a little noise."""
    small = {"data": {"n_train": 128, "n_val": 64, "n_test": 64}}
    run = Sweep.load(name).prepare(tmp_path, "laptop", {"base": small, "seeds": seeds}, Launch())
    rng, states = np.random.default_rng(0), []
    for entry in run.manifest.trials:
        rows = []
        for task in tasks:
            row = {"accuracy": 0.3, "mi_class_bits": 0.5} | (
                {} if entry.control else truth(entry.config, task)
            )
            row = {key: value + rng.normal(0, 5e-4) for key, value in row.items()}
            row |= {f"mi_class_{end}_bits": 2.0 for end in ("low", "high", "ceiling")}
            row |= {
                "label_entropy_bits": 6.0 if task == "all" else 2.0,
                "mi_class_saturated": False,
                "val_accuracy": row["accuracy"],
            }
            row["mi_class_network_bits"] = row["mi_class_bits"]
            rows.append({"task": task} | row)
        states.append(TrialState(entry, "done", Record(entry.id, "done", entry.config, rows=rows)))
    return Study(run.folder, run.manifest, states)


def verdicts(page):
    return "".join(
        {"supported": "s", "contradicted": "c", "cannot tell": "?"}[f.verdict] for f in page.findings
    )


@pytest.mark.parametrize(
    ("leak", "seeds", "opening"), [(0, 3, "Yes"), (1.5, 3, "No"), (1.5, 1, "This run cannot")]
)
def test_infomin_answers_from_the_data(tmp_path, leak, seeds, opening):
    def truth(config, task):
        bits = 2 if config["train.pairing"] in (f"class:{task}", "class:all") else leak
        return {"mi_class_bits": bits, "accuracy": 0.25 + 0.37 * bits}

    page = infomin.build(study_of("infomin", tmp_path, truth, TASKS, seeds))
    assert page.answer[0].startswith(opening) and f"{leak:.2f} bits of each other one" in page.answer[
        0
    ].replace("-", "")


def test_encoders_no_better_than_the_control_answer_nothing(tmp_path):
    page = batch_size.build(study_of("batch_size", tmp_path, lambda config, task: {"mi_class_bits": 5}))
    assert verdicts(page) == "???" and "answers nothing" in page.notices[0]


@pytest.mark.parametrize(("limited", "expected"), [(True, "ccc"), (False, "sss")])
def test_batch_size(tmp_path, limited, expected):
    def truth(config, task):
        bits = min(6, np.log2(2 * config["train.batch_size"] - 1)) if limited else 6
        return {"mi_class_bits": bits, "accuracy": bits / 6}

    assert verdicts(batch_size.build(study_of("batch_size", tmp_path, truth))) == expected


@pytest.mark.slow
def test_negatives(tmp_path):
    accuracy = {None: 0.8, "cdp": 0.83, "photos": 0.82, "noise": 0.6}
    study = study_of(
        "negatives", tmp_path, lambda config, task: {"accuracy": accuracy[config.get("negatives.name")]}
    )
    assert verdicts(negatives.build(study)) == "scs"
    assert "best setting is cdp" in general.build(study).answer[0]


def test_losses(tmp_path):
    def truth(config, task):
        return {
            "accuracy": {"class": 0.9, "supcon": 0.8}.get(config["train.pairing"], 0.5)
            + 0.45 * (config["train.loss"] == "byol")
        }

    assert verdicts(losses.build(study_of("losses", tmp_path, truth))) == "sc"


def test_a_peak_for_colour_alone_is_specific(tmp_path):
    def truth(config, task):
        return {"accuracy": 0.8 + 0.1 * (task == "color" and config["augment.jitter"] == 1)}

    page = augmentation.build(study_of("augmentation", tmp_path, truth, TASKS))
    assert "a peak in the middle for color;" in page.answer[0] and verdicts(page) == "ccc"


def test_a_metric_that_only_tells_the_losses_apart_is_not_credited(tmp_path):
    def truth(config, task):
        supervised = config["train.pairing"] == "class"
        within = config["train.temperature"] / 10 + len(config["encoder.name"]) / 1000
        return {
            "accuracy": 0.4 + 0.4 * supervised + within,
            "mi_class_bits": 1 + 4 * supervised - within,
            "tolerance": within,
        }

    page = temperature.build(study_of("temperature", tmp_path, truth))
    assert verdicts(page) == "cc" and "tolerance (τ = 1.00) ranks first" in page.answer[0]
