import json
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mi_ray
from mi_ray import InputError

LIFTS = {"no crop": -0.05, "full": 0.0, "wide": 0.04, "idle": 0.0}


def runs(seeds=6):
    """A seed moves all its runs far more than any setting does."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(product(LIFTS, range(seeds)), columns=["method", "seed"])
    luck = 0.1 * rng.normal(size=seeds)[frame["seed"]] + 0.004 * rng.normal(size=len(frame))
    return frame.assign(accuracy=0.6 + frame["method"].map(LIFTS) + luck)


def crossed(frame, **column):
    return frame.merge(pd.DataFrame(column), how="cross")


def with_a_rerun(frame):
    frame = frame.assign(commit=np.where(frame["seed"] < 3, "old", "new"))
    return pd.concat([frame, frame[7:8].assign(commit="new", accuracy=0.5)])


def effects(frame, **options):
    return mi_ray.effects(frame, **options).set_index("setting")


def test_each_row_is_a_paired_interval_that_shares_the_95_percent():
    frame = runs()
    table, wide = (
        effects(frame.sample(frac=1, random_state=0), margin=0.02),
        frame.pivot(index="seed", columns="method", values="accuracy"),
    )
    assert table["verdict"].to_dict() == {"no crop": "worse", "wide": "better", "idle": "same"}
    for name, row in table.iterrows():
        ends = stats.ttest_rel(wide[name], wide["full"]).confidence_interval(1 - 0.05 / 3)
        assert [row["n"], row["mean"], row["low"], row["high"]] == pytest.approx(
            [6, wide[name].mean(), *ends]
        )


@pytest.mark.parametrize("gap", [np.nan, np.inf, "absent", "crashed"])
def test_a_run_without_a_value_drops_its_pair_and_is_named(gap, caplog):
    frame = runs().assign(State="finished")
    if gap == "absent":
        frame = frame[1:]
    else:
        frame.loc[0, "State" if gap == "crashed" else "accuracy"] = gap
    assert effects(frame)["n"].to_dict() == {"no crop": 5, "wide": 6, "idle": 6}
    assert "no crop: Pairs dropped" in caplog.text


def test_runs_that_share_no_seed_get_welch_s_interval_and_a_note():
    frame = runs().query("method in ('full', 'wide')")
    ends = stats.ttest_ind(
        frame["accuracy"][6:], frame["accuracy"][:6], equal_var=False
    ).confidence_interval()
    for unpaired in (frame.assign(seed=range(12)), frame.drop(columns="seed")):
        row = effects(unpaired).loc["wide"]
        assert (row["low"], row["high"]) == pytest.approx(ends) and "Unpaired" in row["note"]


def test_the_direction_is_the_measure_s_own(caplog):
    def verdict(name, **options):
        return effects(runs().rename(columns={"accuracy": name}), **options).loc["wide", "verdict"]

    assert [verdict("uniformity"), verdict("val_alignment"), verdict("score")] == ["worse", "worse", "better"]
    assert verdict("score", lower_is_better=True) == "worse" and not caplog.text
    assert verdict("test_error") == "better" and "--lower-is-better" in caplog.text


def test_a_tracker_s_export_needs_no_flags():
    frame = runs().rename(columns={"seed": "config.seed", "accuracy": "top1", "method": "config.variant"})
    frame = frame.assign(
        ID=range(100, 124), Name=[f"run-{n}" for n in range(24)], Runtime=np.arange(24) * 1.5, lr=0.1
    )
    assert effects(frame)["difference"].tolist() == effects(runs())["difference"].tolist()
    frame = frame.set_index("config.variant").assign(trial_id=frame["Name"].tolist(), status="TERMINATED")
    frame = frame[["trial_id", "status", "lr", "config.seed", "top1"]]
    assert effects(frame.rename(columns={"config.seed": "random_state"}))["low"].equals(
        effects(runs())["low"]
    )


def test_one_seed_is_one_seed_under_a_tracker_s_name():
    frame = runs().rename(columns={"seed": "lr"}).assign(**{"config.seed": 42})
    table = effects(frame, by="method")
    assert set(table["n"]) == {1} and set(table["verdict"]) == {"cannot tell"}


@pytest.mark.parametrize(
    ("cells", "given", "names"),
    [
        (["1%", "100%", "10%", "50%"], "100%", ["1", "10", "50"]),
        ([100_001, 100_000, 7, 0.5], "1e5", ["100001", "7", "0.5"]),
        ([0.1, 1 / 3, 1_234_567, 1e-5], "0.3333333333", ["0.1", "1234567", "1e-05"]),
        ([2, 0, 1, 3], "false", ["2", "1", "3"]),
        ([2, "null", 1, 3], "null", ["2", "1", "3"]),
    ],
)
def test_a_baseline_may_be_typed_as_the_file_has_it(tmp_path, cells, given, names):
    frame = runs().assign(method=np.repeat(np.array(cells, dtype=object), 6))
    frame.to_csv(tmp_path / "runs.csv", index=False)
    table = effects(tmp_path / "runs.csv", by="method", baseline=given)
    assert table.index.tolist() == names
    assert table["low"].tolist() == pytest.approx(effects(runs())["low"].tolist())


def test_tasks_are_held_and_one_can_be_chosen():
    frame = crossed(runs(), task=["cars", "pets"])
    frame["accuracy"] += 0.02 * ((frame["task"] == "pets") & (frame["method"] == "wide"))
    plain = effects(runs())["difference"]
    assert (effects(frame)["difference"] - plain).tolist() == pytest.approx([0, 0.01, 0])
    assert (effects(frame, task="Pets")["difference"] - plain).tolist() == pytest.approx([0, 0.02, 0])


def test_a_collapsed_arm_does_not_turn_percentages_into_fractions(tmp_path, cli):
    frame = pd.DataFrame({"arm": 3 * ["full"] + 3 * ["broken"], "seed": 2 * [0, 1, 2]})
    frame.assign(accuracy=[76, 77, 78, 0.1, 0.1, 0.1]).to_csv(tmp_path / "runs.csv")
    status, output, error = cli("effects", tmp_path / "runs.csv", "--margin", 1)
    assert status == 0 and "-76.9 in accuracy" in output and "fractions with percentages" in error


def test_an_interval_that_comes_from_rounding_says_so():
    frame = runs().assign(accuracy=lambda each: (each["seed"] + (each["method"] == "wide")) / 64)
    assert "the values' rounding" in effects(frame).loc["wide", "note"]


def test_tables_that_differ_in_precision_or_version_are_named(caplog):
    first, second = (runs().assign(mi_class_bits=1.0).query(half) for half in ("seed < 3", "seed >= 3"))
    first, second = (
        first.assign(**{"train.precision": "float32"}),
        second.assign(**{"train.precision": "bfloat16"}),
    )
    effects([first, second.assign(mi_class_version=2)])
    assert "differ in precision" in caplog.text and "mix versions of mi_class_bits" in caplog.text


@pytest.mark.parametrize(("bits", "count"), [(0.001, 1), (0.3, 0)])
def test_runs_that_never_left_chance_are_counted(bits, count):
    frame = runs().assign(trial_id=lambda it: it["method"] + it["seed"].astype(str), mi_train_bits=2.0)
    frame.loc[:1, "mi_train_bits"] = bits
    warnings = mi_ray.effects(frame, by="method", metric="accuracy").attrs["warnings"]
    assert sum("In 2 of 24 runs, the training loss ended at chance" in each for each in warnings) == count


def grid():
    frame = pd.DataFrame(product([0.1, 0.2, 0.4], ["off", "on"], range(5)), columns=["lr", "blur", "seed"])
    on, noise = frame["blur"] == "on", np.random.default_rng(0).normal(size=len(frame))
    return frame.assign(
        y=frame["seed"] + 10 * frame["lr"] - 3 * on + 6 * on * (frame["lr"] == 0.4) + 0.05 * noise
    )


def test_a_grid_gives_each_key_s_effect_and_the_interactions():
    table = effects(grid(), metric="y", margin=0.5)
    truth = {"blur=on": -1, "lr=0.2": 1, "lr=0.4": 6, "blur=on × lr=0.2": 0, "blur=on × lr=0.4": 6}
    assert table["difference"].to_dict() == pytest.approx(truth, abs=0.15) and set(table["n"]) == {5}
    assert table["verdict"].tolist() == ["worse", "better", "better", "same", "better"]
    one_key = effects(grid(), by="lr", baseline="2e-1", metric="y")
    assert one_key["difference"].to_dict() == pytest.approx({"0.1": -1, "0.4": 5}, abs=0.1)


def test_a_hole_in_a_grid_never_passes_for_an_effect():
    frame = grid().query("not (lr == 0.2 and blur == 'on')")
    row = effects(frame, by="lr", metric="y").loc["0.2"]
    assert row["difference"] == pytest.approx(1, abs=0.1) and "1 of 2 combinations" in row["note"]
    assert "1 of 2 combinations" in effects(frame, by="lr", baseline=0.2, metric="y").loc["0.1", "note"]
    frame = grid().query("not (lr == 0.4 and blur == 'on' and seed == 4)")
    row = effects(frame, by="lr", metric="y").loc["0.4"]
    assert row["n"] == 4 and row["difference"] == pytest.approx(6, abs=0.1)


def test_one_seed_can_never_tell():
    table = effects(runs(seeds=1), by="method", margin=0.4)
    assert set(table["verdict"]) == {"cannot tell"} and table[["low", "seeds_needed"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        (None, {"by": "methd"}, "Did you mean 'method'"),
        (None, {"seed": "sed"}, "Did you mean 'seed'"),
        (None, {"baseline": "ful"}, "Did you mean 'full'"),
        (None, {"metric": "seed"}, "a column of their own"),
        (None, {"margin": -1}, "0 or more"),
        (None, {"margin": 1}, "give 0.01"),
        (lambda frame: pd.concat([frame, frame[7:8]]), {}, "Duplicate runs: method=full has seed 1 twice"),
        (lambda frame: crossed(frame, epoch=[1, 2]), {}, "Duplicate runs"),
        (with_a_rerun, {"by": "method"}, "seed 1 twice; the rows differ in accuracy, commit"),
        (with_a_rerun, {}, "Duplicate runs"),
        (lambda frame: crossed(frame, split=["train", "test"]), {"by": "method"}, "differ in split"),
        (lambda frame: crossed(frame, metric=["top1", "loss"]), {"by": "method"}, "differ in metric"),
        (lambda frame: frame.rename(columns={"seed": "epoch"}), {"by": "method"}, "a log's steps"),
        (lambda frame: frame.assign(accuracy=np.nan), {"metric": "accuracy"}, "is empty"),
        (lambda frame: frame[:6], {"by": "method"}, "only one value"),
        (lambda frame: frame.astype(str).replace(str(frame["accuracy"][3]), "0.5*"), {}, r"holds '0.5\*'"),
        (lambda frame: frame[:0], {}, "no runs"),
        (lambda frame: frame.assign(accuracy="high"), {"metric": "accuracy"}, "must hold numbers"),
        (lambda frame: frame.rename(columns={"accuracy": "a"}).assign(b=frame["accuracy"]), {}, "--metric"),
    ],
)
def test_bad_input_gets_one_clear_error(change, options, message):
    with pytest.raises(InputError, match=message):
        mi_ray.effects(change(runs()) if change else runs(), **options)


@pytest.mark.slow
def test_the_command_prints_json_and_writes_a_paper_s_files(tmp_path, cli):
    frame = runs().replace({"wide": "50% & $w_2$ λ \\input{x}"})
    frame[:12].to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",")
    frame[12:].rename(columns=str.title).to_excel(tmp_path / "b.xlsx", index=False)
    status, output, _ = cli(
        "effects", tmp_path / "a.csv", tmp_path / "b.xlsx", "--json", "--out", tmp_path / "out"
    )
    found = json.loads(output)
    names = ["setting", "n", "mean", "difference", "low", "high", "verdict", "seeds_needed"]
    assert status == 0 and list(found[0])[:8] == names
    assert [row["low"] for row in found] == pytest.approx(effects(runs())["low"].tolist())
    latex = (tmp_path / "out/effects.tex").read_text()
    assert r"50\% \& \$w\_2\$ $\lambda$ \textbackslash{}input\{x\} & 6 &" in latex and r"\toprule" in latex
    assert (tmp_path / "out/effects.pdf").read_bytes()[:4] == b"%PDF" and (
        tmp_path / "out/effects.png"
    ).exists()
    assert "“no crop” is worse than “full”: -4.66 points in accuracy" in cli("effects", tmp_path / "a.csv")[1]
    assert cli("effects", tmp_path / "out/effects.csv", "--out", tmp_path / "out")[0] == 2


@pytest.mark.slow
def test_it_loads_neither_torch_nor_ray(tmp_path):
    runs().to_csv(tmp_path / "runs.csv")
    code = "import sys, mi_ray; mi_ray.effects(sys.argv[1]); assert not {'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "runs.csv"], check=True)


def test_a_setting_that_cannot_be_held_is_named(caplog):
    effects(grid().assign(seed=range(30)), by="blur", metric="y")
    assert "are not held, so may share in each effect: lr." in caplog.text


def test_a_footer_is_no_setting_and_two_spellings_are_named(caplog):
    assert effects(pd.concat([runs(), pd.DataFrame({"method": ["(mean of 6)"]})])).equals(effects(runs()))
    summaries = runs().groupby("method")["accuracy"].agg(["mean", "std"]).stack()
    summaries = summaries.rename_axis(["method", "seed"]).reset_index(name="accuracy")
    assert effects(pd.concat([runs(), summaries])).equals(effects(runs())) and "sum up others" in caplog.text
    effects(runs().replace("idle", "Wide"))
    assert "'wide' and 'Wide' count as two settings" in caplog.text


@pytest.mark.parametrize(("row", "slip", "baseline"), [(6, "FULL", "full"), (0, "no cropp", "no crop")])
def test_a_slip_in_one_name_does_not_become_the_baseline(row, slip, baseline):
    frame = runs() if baseline == "full" else runs().replace("full", "whole")
    frame.loc[row, "method"] = slip
    table = effects(frame)
    assert set(table["baseline"]) == {baseline} and table.loc["wide", "n"] == 5
