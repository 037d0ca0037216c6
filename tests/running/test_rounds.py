"""`ablate`, `tune` and `decide`, on made-up trials."""

import random

import pandas as pd
import pytest
import yaml

import mi_ray
from mi_ray.analysis import effect, report
from mi_ray.analysis.page import Page
from mi_ray.analysis.reports import estimators, general
from mi_ray.analysis.stats.sequential import Looks
from mi_ray.store.records import Record
from mi_ray.tune.launch import Launch
from tests.made_up_trials import make_up, noise
from tests.small_sweeps import TINY, records, write_sweep

ABLATE = {"large": {"augment.jitter": 0}, "noisy": {"train.temperature": 1}, "idle": {"train.warmup": 0.1}}
DECIDE = {"margin": 0.01, "max_seeds": 9}
RATES = [0.001, 0.003, 0.01]


def truth(config):
    """Each arm's best rate on validation images is its worst on test images."""
    off_peak = config["train.lr"] != (0.01 if config["augment.jitter"] == 0 else 0.003)
    luck = noise(config, "augment.jitter", "train.temperature", "train.warmup")
    spread = 0.05 if config["train.temperature"] == 1 else 0.002
    accuracy = 0.5 + 0.4 * config["augment.jitter"] + 0.02 * noise(config) + spread * luck
    return {"accuracy": accuracy + 0.01 * off_peak, "val_accuracy": accuracy - 0.01 * off_peak}


def sweep(**keys):
    return mi_ray.Sweep("study", TINY, **{"ablate": ABLATE, "decide": DECIDE} | keys)


def verdicts(folder):
    return mi_ray.effects(folder).set_index("setting")


@pytest.mark.slow
def test_seeds_go_only_to_open_rows_and_a_finished_sweep_adds_nothing(tmp_path, monkeypatch):
    ran = make_up(monkeypatch, truth)
    table = sweep(control=True).run(tmp_path, ray=False)
    found, seeds = verdicts(tmp_path), table.groupby("arm")["seed"].count()
    assert found["verdict"].to_dict() == {"large": "worse", "noisy": "cannot tell", "idle": "same"}
    assert seeds.to_dict() == found["n"].to_dict() | {"base": 9} and table["control"].sum() == 9
    assert seeds["large"] < seeds["idle"] < seeds["noisy"] == 9

    wide = table.dropna(subset="arm").pivot(index="seed", columns="arm", values="accuracy")
    rule = {"margin": 0.01, "rows": 3, "looks": Looks(3, 9)}
    assert effect(wide["idle"], wide["base"], **rule).low == pytest.approx(found.loc["idle", "low"])
    assert effect(wide["idle"][: seeds["idle"] - 1], wide["base"], **rule).verdict == "cannot tell"
    for copy in (table.sort_values("accuracy"), tmp_path / "results.csv"):  # the rule travels with the table
        assert verdicts(copy)["low"].to_dict() == pytest.approx(found["low"].to_dict())
    assert mi_ray.effects(tmp_path, metric="Accuracy").set_index("setting").equals(found)

    count = len(ran)
    mi_ray.Sweep.load(tmp_path / "sweep.yaml").run(tmp_path, ray=False)
    assert len(ran) == count and verdicts(tmp_path).equals(found)


@pytest.mark.slow
def test_each_arm_is_tuned_alike_on_validation_images_and_other_seeds(tmp_path, monkeypatch, caplog, cli):
    ran = make_up(monkeypatch, truth)
    table = sweep(tune={"train.lr": RATES, "seeds": 2}).run(tmp_path, ray=False)
    assert set(zip(table["arm"] == "large", table["train.lr"], strict=True)) == {(True, 0.01), (False, 0.003)}
    tuning = [config for config in ran if config["seed"] not in set(table["seed"])]
    assert tuning == ran[: 4 * 3 * 2] and len(ran) == len(tuning) + len(table)
    assert [line for line in caplog.messages if "edge" in line] == [
        "Tuning large: The best lies at the edge: train.lr=0.01 is the highest value tried. Widen `tune`."
    ]
    assert pd.read_csv(tmp_path / "tables/tuned.csv")["train.lr"].tolist() == [0.003, 0.01, 0.003, 0.003]
    assert (
        f"{len(ran)} done" in cli("status", tmp_path)[1] and not (tmp_path / "earlier_results.csv").exists()
    )
    again = mi_ray.Sweep.load(tmp_path / "sweep.yaml").run(tmp_path, ray=False)
    assert again["trial_id"].tolist() == table["trial_id"].tolist() and len(ran) == len(tuning) + len(table)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"tune": {"train.lr": RATES}}, {"grid": {"train.lr": RATES[:2]}}])
def test_any_order_and_any_kills_give_the_same_trials_and_verdicts(tmp_path, monkeypatch, keys):
    make_up(monkeypatch, truth)
    study, rng = sweep(decide=DECIDE | {"max_seeds": 6}, **keys), random.Random(0)
    study.run(tmp_path / "calm", ray=False)
    ended = []
    while not (
        queue := (run := study.prepare(tmp_path / "rough", "laptop", {}, Launch())).rounds.queue(list)
    ).exhausted:
        run.folder.write_manifest(run.manifest)
        running = []
        for _ in range(rng.randint(4, 12)):  # then it is killed, with trials under way
            while len(running) < 5 and (job := queue.take()):
                running.append(job)
            if running:
                entry = (job := running.pop(rng.randrange(len(running)))).entry
                record = Record(
                    job.id,
                    "done",
                    entry.config,
                    entry.versions,
                    rows=[{"task": "color"} | truth(entry.config)],
                )
                run.folder.write_record(record)
                queue.ended(job, record)
                ended.append(f"{job.id}.json")
    study.run(tmp_path / "rough", ray=False)
    assert sorted(ended) == sorted(records(tmp_path / "calm")) == sorted(records(tmp_path / "rough"))
    assert verdicts(tmp_path / "rough").equals(verdicts(tmp_path / "calm"))


@pytest.mark.slow
def test_candidates_that_all_tie_have_no_edge(tmp_path, monkeypatch, caplog):
    make_up(monkeypatch, lambda config: {"accuracy": 0.5, "val_accuracy": 0.5})
    mi_ray.Sweep("study", TINY, tune={"train.lr": RATES[:2]}).run(tmp_path, ray=False)
    assert "2 candidates tie" in caplog.text and "edge" not in caplog.text


@pytest.mark.slow
def test_a_step_adds_more_seeds_at_once_and_changes_no_verdict(tmp_path, monkeypatch):
    make_up(monkeypatch, truth)
    sweep().run(tmp_path / "one", ray=False)
    table = sweep().run(tmp_path / "four", ray=False, set={"decide.step": "4"})
    assert set(table["arm"].value_counts()) <= {3, 7, 9} and verdicts(tmp_path / "four").equals(
        verdicts(tmp_path / "one")
    )


@pytest.mark.slow
def test_failed_trials_drop_their_pairs_and_a_broken_arm_gets_no_more(tmp_path, monkeypatch):
    def failing(config):
        if config["train.warmup"] == 0.1 or (config["train.temperature"] == 1 and config["seed"] == 1):
            raise ValueError("diverged")
        return truth(config)

    make_up(monkeypatch, failing)
    table, found = sweep().run(tmp_path, ray=False), verdicts(tmp_path)
    assert table["arm"].value_counts()[["noisy", "idle"]].tolist() == [9, 3]
    assert found.loc[["noisy", "idle"], "n"].tolist() == [8, 0] and "failed" in found.loc["noisy", "note"]


def test_a_changed_rule_and_an_idle_arm_are_warned_of(tmp_path, monkeypatch, caplog):
    make_up(monkeypatch, truth)
    sweep(decide={"max_seeds": 3}).run(tmp_path, ray=False)
    assert not caplog.text
    planned = sweep().run(tmp_path, dry_run=True, set={"augment.jitter": 0})
    assert "another `decide`" in caplog.text and "'large' changes nothing" in caplog.text
    assert planned.groupby("arm")["augment.jitter"].max().eq(0).all()


def test_set_changes_the_base_and_leaves_each_arm_its_change(tmp_path):
    changes = {"augment.jitter": 0.3, "train.lr": 0.5, "decide": None}
    planned = sweep(tune={"train.lr": RATES}).run(tmp_path, dry_run=True, set=changes)
    assert planned["augment.jitter"].tolist() == [0.3, 0, 0.3, 0.3] and set(planned["train.lr"]) == {0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ablate: {a: {augment.jiter: 0}}", "Did you mean 'augment.jitter'"),
        ("ablate: {base: {train.lr: 1}}", "other than 'base'"),
        ("arms: {b: {train.lr: 1}}", "Keep one"),
        ("decide: {metric: acuracy}", "Did you mean 'accuracy'"),
        ("decide: {max_seed: 5}", "Did you mean 'decide.max_seeds'"),
        ("decide: {baseline: bse}", "Did you mean 'base'"),
        ("decide: {margin: 1}", "one point is 0.01"),
        ("decide: {max_seeds: 4}\nseeds: 5", "more than decide.max_seeds"),
        ("decide: {}\nablate: null", "needs `ablate`"),
        ("decide: {}\ngrid: {seed: [1, 2]}", "cannot be an axis"),
        ("decide: {}\nsearch: {}", "cannot go with"),
        ("tune: {train.rl: [1, 2]}", "Did you mean 'train.lr'"),
        ("tune: {train.lr: [0.1, 0]}", "train.lr=0"),
        ("tune: {seeds: 2}", "something to vary"),
        ("tune: {train.lr: [1, 2], seeds: 0}", "tune.seeds=0"),
        ("tune: {train.lr: [1, 2]}\ngrid: {train.lr: [1, 2]}", "both tuned and compared"),
    ],
)
def test_a_bad_ablation_gets_one_error(tmp_path, cli, text, message):
    path = write_sweep(tmp_path, **{"ablate": ABLATE} | yaml.safe_load(text))
    status, _, error = cli("run", path, "--out", tmp_path / "out")
    assert status == 2 and message in error and error.count("\n") == 1 and not (tmp_path / "out").exists()


def test_a_report_s_own_claims_can_say_what_is_open(tmp_path, monkeypatch):
    def open_settings(study):
        rows = study.results[study.results["arm"].isin(["base", "large"])]
        return set(rows["setting"]) if rows["seed"].nunique() < 6 else set()

    make_up(monkeypatch, truth)
    monkeypatch.setattr(general, "open_settings", open_settings, raising=False)
    seeds = sweep(ablate=None, arms={"base": {}} | ABLATE).run(tmp_path, ray=False)["arm"].value_counts()
    assert seeds.to_dict() == {"base": 6, "large": 6, "noisy": 3, "idle": 3}


@pytest.mark.slow
def test_decide_goes_by_the_claims_of_a_sweep_without_encoders(tmp_path, monkeypatch):
    monkeypatch.setattr(estimators, "open_settings", lambda study: set(study.results["setting"][:1]))
    monkeypatch.setattr(report, "_build", lambda study: Page("", ["No figures here."]))
    study = mi_ray.Sweep(
        "s",
        {"staircase.bits": [1], "data.domain": "gaussian", "classical.rows": 200},
        {"estimator": ["gaussian", "ksg"]},
        trainable="estimator",
        report="estimators",
        decide={"max_seeds": 4},
    )
    assert study.run(tmp_path, ray=False)["estimator"].value_counts().to_dict() == {"gaussian": 4, "ksg": 3}
    assert mi_ray.effects(tmp_path).attrs["metric"] == "rmse_bits"
