"""Reports on made-up results whose right answer is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mi_ray import Sweep
from mi_ray.analysis.bits_held import BEST, LINEAR
from mi_ray.analysis.claims import Claims
from mi_ray.analysis.metric_claim import bounds_finding
from mi_ray.analysis.reports import augmentation, batch_size, general, infomin, losses, negatives, temperature
from mi_ray.analysis.study import Study
from mi_ray.store.folder import TrialState
from mi_ray.store.records import Record
from mi_ray.tune.launch import Launch

TASKS = ["all", "color", "digit", "position"]


def study_of(name, tmp_path, truth, tasks=TASKS[:1], seeds=3, baseline=None, sweep=None, **changes):
    """`truth(config, task)` gives a row's numbers, and `baseline` a control's; each seed adds a little noise."""
    small = {"data": {"n_train": 128, "n_val": 64, "n_test": 64}}
    changes |= {"base": small, "seeds": seeds}
    run = (sweep or Sweep.load(name)).prepare(tmp_path, "laptop", changes, Launch())
    rng, states = np.random.default_rng(0), []
    for entry in run.manifest.trials:
        rows = []
        for task in tasks:
            given = baseline if entry.control else truth
            row = {"accuracy": 0.3, "mi_class_bits": 0.0} | (given(entry.config, task) if given else {})
            row = dict.fromkeys(["mi_class_network_bits", BEST, LINEAR], row["mi_class_bits"]) | row
            row = {
                k: v if type(v) is bool or k == "train_steps" else v + rng.normal(0, 5e-4)
                for k, v in row.items()
                if v is not None
            }
            row |= {f"mi_class_{end}_bits": 2.0 for end in ("low", "high", "ceiling")}
            row |= dict.fromkeys(
                ["label_entropy_bits", "mi_label_ceiling_bits"], 6.0 if task == "all" else 2.0
            )
            rows.append({"task": task, "mi_class_saturated": False, "val_accuracy": row["accuracy"]} | row)
        states.append(TrialState(entry, "done", Record(entry.id, "done", entry.config, rows=rows)))
    return Study(run.folder, run.manifest, states)


def verdicts(page):
    letters = {"supported": "s", "contradicted": "c", "cannot tell": "?", "not testable here": "n"}
    return "".join(letters[finding.verdict] for finding in page.findings)


def leaking(leak, **more):
    def truth(config, task):
        if config["train.pairing"] in (f"class:{task}", "class:all"):
            return {"mi_class_bits": 1.9, "accuracy": 0.95}
        return {"mi_class_bits": leak, "accuracy": 0.25 + 0.37 * leak} | more

    return truth


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leak", "seeds", "opening"), [(0, 3, "Yes"), (1.5, 3, "No"), (1.5, 1, "This run cannot")]
)
def test_infomin_answers_from_the_data(tmp_path, leak, seeds, opening):
    page = infomin.build(study_of("infomin", tmp_path, leaking(leak), TASKS, seeds))
    assert page.answer[0].startswith(opening) and f"{leak:.2f} bits of" in page.answer[0]


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "name"), [("small_cnn", "untrained"), ("pixels", "pixels")])
def test_a_claim_that_a_baseline_passes_is_not_testable_unless_it_fails(tmp_path, encoder, name):
    def baseline(config, task):
        return {"mi_class_bits": 1.0 * (config["encoder.name"] == encoder)}

    kept, dropped = (
        infomin.build(study_of("infomin", tmp_path, leaking(leak), TASKS, baseline=baseline)).findings[0]
        for leak in (1.5, 0)
    )
    assert kept.verdict == "not testable here" and f"the {name} baseline (+1.00 bits)" in kept.remarks
    assert dropped.verdict == "contradicted"


@pytest.mark.slow
def test_bits_that_only_the_linear_reader_gains_are_not_called_more(tmp_path):
    truth = leaking(1.0, **{LINEAR: 0.8, "mi_label_rising": True})
    page = infomin.build(
        study_of("infomin", tmp_path, truth, TASKS, baseline=lambda *_: {BEST: 1.0, LINEAR: 0.2})
    )
    assert "easier to read linearly; no more is present" in page.answer[1]
    assert "still rising" in page.findings[0].remarks and "still rising" in page.notices[0]


def test_one_reader_gives_no_verdict_on_bits(tmp_path):
    def without_readers(config, task):
        return leaking(1.5)(config, task) | {BEST: None, LINEAR: None}

    page = infomin.build(
        study_of("infomin", tmp_path, without_readers, TASKS, baseline=lambda *_: {BEST: None, LINEAR: None})
    )
    assert verdicts(page) == "?cs" and page.findings[0].interval.mean == pytest.approx(1.5, abs=0.01)


@pytest.mark.slow
def test_a_saturated_task_is_not_averaged_into_a_verdict(tmp_path):
    def truth(config, task):
        harmed = 0.9 - 0.02 * (config["train.pairing"] == "class:all")
        return {"accuracy": harmed if task == "digit" else 0.998}

    page = infomin.build(study_of("infomin", tmp_path, truth, TASKS))
    position, harmless = page.findings[1:]
    assert position.verdict == "not testable here" and "saturated" in position.remarks
    assert harmless.verdict == "contradicted" and harmless.interval.mean == pytest.approx(-2, abs=0.1)


@pytest.mark.slow
def test_a_verdict_that_rests_on_encoders_which_never_left_chance_says_so(tmp_path):
    def truth(config, task):
        is_stuck = config["train.pairing"] == "class:digit" and config["seed"] < 2
        harmed = {"accuracy": 0.5} if config["train.pairing"] == "class:color" and task == "position" else {}
        return leaking(1.5)(config, task) | harmed | {"mi_train_bits": 0.0 if is_stuck else 1.0}

    unshared, position, harmless = infomin.build(study_of("infomin", tmp_path, truth, TASKS)).findings
    assert "In 2 of 9 runs" in unshared.remarks and "In 2 of 12 runs" in harmless.limited
    assert not position.limited  # it compares the encoders of colour and of position


def test_encoders_no_better_than_the_control_answer_nothing(tmp_path):
    page = batch_size.build(study_of("batch_size", tmp_path, lambda config, task: {"mi_class_bits": 5}))
    assert verdicts(page) == "nnn" * 2 and "answers nothing" in page.notices[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limited", "expected"),
    [
        (("mi_class_network_bits", BEST, LINEAR, "accuracy"), "ccc"),
        ((), "sss"),
        (("mi_class_network_bits",), "css"),
        (("mi_class_bits", LINEAR), "s?s"),
    ],
)
def test_batch_size(tmp_path, limited, expected):
    def truth(config, task):
        share = min(1, np.log2(2 * config["train.batch_size"] - 1) / 6)
        most = dict.fromkeys(["mi_class_bits", "mi_class_network_bits", BEST, LINEAR], 6) | {"accuracy": 0.95}
        return most | {name: most[name] * max(share, 0.4 * (name == "accuracy")) for name in limited}

    page = batch_size.build(study_of("batch_size", tmp_path, truth, arms={}))
    assert verdicts(page) == expected
    assert ("harder to read linearly; no less is present" in page.findings[1].remarks) == (expected == "s?s")


@pytest.mark.slow
def test_a_small_batch_that_only_keeps_up_by_taking_more_steps_is_shown_up(tmp_path):
    def truth(config, task):
        steps = config["train.epochs"] * (
            config["train.steps_per_epoch"] or 8192 // config["train.batch_size"]
        )
        share = min(1, steps * config["train.batch_size"] / 4096)  # it learns from 4,096 images
        return {"accuracy": 0.4 + 0.5 * share, "mi_class_bits": 2 + 3 * share, "train_steps": steps}

    page = batch_size.build(study_of("batch_size", tmp_path, truth))
    assert verdicts(page) == "sss" + "scc"
    epochs, steps = (each for each in page.findings if each.name == "accuracy_unharmed")
    assert (epochs.case, steps.case) == ("equal epochs", "equal steps")
    assert "16,384 at K=2 and 128 at K=256" in epochs.remarks and "Each took 512 steps" in steps.remarks
    assert steps.interval.mean == pytest.approx(-37.5, abs=0.2)


def test_a_limit_that_no_batch_size_reaches_tests_nothing(tmp_path):
    study = study_of("batch_size", tmp_path, lambda *_: {"accuracy": 0.5, "mi_class_bits": 1}, arms={})
    beyond = batch_size.build(study).findings[0]
    assert beyond.verdict == "not testable here" and "K=256 does not pass" in beyond.remarks


def small_batches_lose(config, task):
    return {
        "accuracy": 0.9 - (config["train.batch_size"] == 2) * (0.01 + 0.02 * (config["seed"] - 1)),
        "mi_class_bits": 5,
    }


@pytest.mark.slow
def test_the_sweep_declares_the_rule_and_the_margin(tmp_path):
    lenient = Sweep(extends="batch_size", claims={"accuracy_unharmed": {"rule": "not below", "margin": 20}})
    for sweep, expected in ((None, "ss?"), (lenient, "sss")):
        assert (
            verdicts(
                batch_size.build(study_of("batch_size", tmp_path, small_batches_lose, sweep=sweep, arms={}))
            )
            == expected
        )


@pytest.mark.slow
def test_decide_widens_a_claim_s_interval_and_learns_which_settings_it_reads(tmp_path):
    plain, looked_at = (
        study_of("batch_size", tmp_path, small_batches_lose, arms={}, **keys)
        for keys in ({}, {"decide": {"max_seeds": 10}})
    )
    narrow, wide = (batch_size.build(study).findings[2].interval for study in (plain, looked_at))
    assert wide.high - wide.low > 2 * (narrow.high - narrow.low)
    sizes = looked_at.results.set_index("setting").loc[
        list(batch_size.open_settings(looked_at)), "train.batch_size"
    ]
    assert set(sizes) == {2, 256}


@pytest.mark.slow
def test_negatives(tmp_path):
    accuracy = {None: 0.8, "cdp": 0.83, "photos": 0.82, "noise": 0.6}
    study = study_of(
        "negatives", tmp_path, lambda config, task: {"accuracy": accuracy[config.get("negatives.name")]}
    )
    assert verdicts(negatives.build(study)) == "scs"
    assert "best setting is cdp" in general.build(study).answer[0]


def test_losses_compares_with_the_class_loss_under_the_same_augmentation(tmp_path):
    def truth(config, task):
        by_class = 0.75 if config["train.augment_class"] else 0.9
        accuracy = {"class": by_class, "supcon": 0.8}.get(config["train.pairing"], 0.5)
        return {"accuracy": accuracy + 0.2 * (config["train.loss"] == "byol")}

    page = losses.build(study_of("losses", tmp_path, truth))
    assert verdicts(page) == "cs" and [f.interval.mean for f in page.findings] == pytest.approx(
        [-5, 5], abs=0.2
    )
    as_published = {"train": [{"pairing": "class"}, {"pairing": "supcon"}]}
    [supcon] = losses.build(study_of("losses", tmp_path, truth, grid=as_published)).findings
    assert supcon.verdict == "cannot tell" and "two things" in supcon.remarks


@pytest.mark.slow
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
            BEST: None,
            LINEAR: None,
        }

    page = temperature.build(study_of("temperature", tmp_path, truth))
    assert verdicts(page) == "cc" * 2 and "tolerance (τ = 1.00) ranks first" in page.answer[0]


@pytest.mark.slow
def test_the_bounds_are_judged_as_table_5_4_judges_them(tmp_path):
    """On its twelve rows the paper finds −0.409, and says that they fail."""
    printed = pd.read_csv(Path(__file__).parents[1] / "fixtures/lee2023/table_5_4.csv")
    printed = printed.set_index(["training_loss", "encoder", "temperature"])

    def row(config):
        encoder = "ResNet-18" if config["encoder.name"] == "small_cnn" else "ResNet-50"
        return printed.loc[config["train.pairing"], encoder, config["train.temperature"]]

    def finding(bound):
        def truth(config, task):
            return {"accuracy": row(config)["accuracy"] / 100, "bound_bao_nats": bound(row(config))}

        study = study_of("temperature", tmp_path, truth, grid={"train.temperature": [0.1, 0.2, 0.3]})
        return bounds_finding([study.results[~study.results["control"]]], Claims(study, "temperature"))

    as_printed, predictive = finding(lambda row: row["bao"]), finding(lambda row: 2 - row["accuracy"] / 100)
    assert as_printed.verdict == "supported" and as_printed.interval.mean == pytest.approx(-0.409, abs=0.002)
    assert predictive.verdict == "contradicted"


def test_an_interval_on_tau_stays_inside_its_range(tmp_path):
    def truth(config, task):
        place = config["train.temperature"] + len(config["encoder.name"]) / 1000
        return {"accuracy": 0.5 + place / 10, "mi_class_bits": place if config["seed"] else -place}

    interval = temperature.build(study_of("temperature", tmp_path, truth)).findings[0].interval
    assert (interval.low, interval.high) == (-1, 1) and interval.mean == pytest.approx(1 / 3, abs=0.1)
