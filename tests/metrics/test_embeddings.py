"""`measure`, against closed forms and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from mi_ray import InputError, measure
from mi_ray.metrics.regression import RIDGE_ALPHAS
from mi_ray.mi.labels.logistic import INVERSE_PENALTIES

BITS = {"measure.only": "mi_label"}


def two_gaussians_bits(gap):
    """I(x; label) when x is N(±gap, 1)."""
    return 1 - integrate.quad(lambda x: stats.norm.pdf(x, gap) * np.logaddexp(0, -2 * gap * x), -12, 12)[
        0
    ] / np.log(2)


def own_split(rows):
    return np.resize(["train"] * 5 + ["val"] + ["test"] * 4, rows)


def standardised(features, split):
    scaled = StandardScaler().fit(features[split == "train"]).transform(features)
    return [scaled[split == name] for name in ("train", "val", "test")]


@pytest.mark.slow
@pytest.mark.parametrize("bend", [lambda x: x, np.sinh], ids=["plain", "heavy tails"])
def test_a_label_that_no_line_reads_is_present_but_not_linear(bend):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], size=(5000, 2))
    features = np.c_[4 * signs[:, 0], signs[:, 1], np.zeros((5000, 6))] + rng.normal(size=(5000, 8))
    result = measure(
        bend(2 * features @ stats.ortho_group.rvs(8, random_state=0)), signs.prod(1), settings=BITS
    )
    assert result["mi_label_bits"] == pytest.approx(two_gaussians_bits(1), abs=0.08)
    assert result["mi_label_linear_bits"] < 0.05 and not result["mi_label_rising"]


@pytest.mark.slow
def test_a_few_columns_among_many_are_found():
    rng = np.random.default_rng(0)
    labels, features = rng.integers(2, size=1000), rng.normal(size=(1000, 300))
    features[:, 7] += 2 * labels
    result = measure(features, labels, split=own_split(1000), settings={"measure.only": "mi_label_linear"})
    assert result["mi_label_linear_bits"] == pytest.approx(two_gaussians_bits(1), abs=0.1)


@pytest.mark.slow
def test_a_bound_that_more_rows_would_raise_is_flagged():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) // 10 % 100
    features = 0.6 * rng.normal(size=(100, 40))[labels] + rng.normal(size=(2000, 40))
    result = measure(features, labels, split=own_split(2000), settings=BITS)
    assert result["mi_label_rising"] and result["mi_label_rise_low_bits"] > 0


@pytest.mark.slow
def test_sixty_rows_are_all_tested_in_turn():
    rng, labels = np.random.default_rng(0), np.arange(60) % 3
    settings = {"measure.only": "mi_class", "critic.steps": 2, "critic.batch_size": 8}
    result = measure(
        rng.normal(size=(3, 16))[labels] + 0.2 * rng.normal(size=(60, 16)), labels, settings=settings
    )
    for name in ("mi_label", "mi_class"):
        assert result[f"{name}_bits"] == pytest.approx(np.log2(3), abs=0.15)
        assert result[f"{name}_high_bits"] - result[f"{name}_low_bits"] < 1


def test_a_test_split_with_another_mix_of_classes_reads_no_more_than_its_own_entropy():
    labels = np.r_[np.arange(1200) % 20 == 0, np.arange(400) % 2].astype(int)
    split = np.repeat(["train", "test"], [1200, 400])
    features = labels[:, None] + 0.01 * np.random.default_rng(0).normal(size=(1600, 2))
    assert measure(features, labels, split=split, settings=BITS)["mi_label_bits"] == pytest.approx(
        0.99, abs=0.01
    )


@pytest.mark.slow
def test_a_coin_toss_for_each_patient_reads_chance():
    rng, patients = np.random.default_rng(0), np.arange(1500) // 5
    features = rng.normal(size=(300, 24))[patients] + 0.05 * rng.normal(size=(1500, 24))
    labels, settings = rng.integers(2, size=300)[patients], {"measure.only": "probe,knn,mi_label,tolerance"}
    assert measure(features, labels, settings={"measure.only": "knn"})["knn_accuracy"] > 0.9
    result = measure(features, labels, groups=patients, settings=settings)
    assert (
        result["accuracy_low"] < 0.5 < result["accuracy_high"]
        and result["accuracy_high"] - result["accuracy_low"] > 0.2
    )
    assert abs(result["mi_label_bits"]) < 0.05 and abs(result["tolerance"]) < 0.03

    cut = measure(
        features,
        labels,
        groups=patients,
        split=own_split(1500)[rng.permutation(1500)],
        settings={"measure.only": "knn"},
    )
    assert cut["knn_accuracy"] < 0.6 and "cuts" in cut["warnings"][0]


def test_exact_copies_stay_in_one_split():
    rng = np.random.default_rng(0)
    features, labels = np.tile(rng.normal(size=(300, 16)), (3, 1)), np.tile(rng.integers(2, size=300), 3)
    result = measure(features, labels, settings={"measure.only": "knn"})
    assert result["knn_accuracy"] < 0.7 and "600 rows are exact copies" in result["warnings"][0]


def test_unlabelled_rows_are_never_scored():
    rng, labels, split = np.random.default_rng(0), np.arange(900) % 3, own_split(900)
    features, known = np.eye(3)[labels] + 0.5 * rng.normal(size=(900, 3)), rng.random(900) < 0.5
    settings = {"measure.only": "probe,knn,tolerance"}
    partial = measure(features, np.where(known, labels, -1), split=split, settings=settings)
    assert (
        partial["tasks"]
        == measure(features[known], labels[known], split=split[known], settings=settings)["tasks"]
    )
    assert partial["n_classes"] == 3 and partial["n_images"] == 900


@pytest.mark.slow
@pytest.mark.parametrize("bits", [0.5, 3])
def test_a_measurement_gets_scikit_learn_s_r2_and_its_gaussian_bits(bits):
    rng, split = np.random.default_rng(0), own_split(4000)
    features = rng.normal(size=(4000, 16)) + 3
    ages = 50 + features.sum(1) / 4 + rng.normal(size=4000) / np.sqrt(4**bits - 1)
    result = measure(features, ages, split=split, settings={"measure.only": "probe,mi_label"})
    (train, val, test), wanted = (
        standardised(features, split),
        [ages[split == name] for name in ("train", "val", "test")],
    )
    best = max(
        (Ridge(alpha).fit(train, wanted[0]) for alpha in RIDGE_ALPHAS),
        key=lambda fit: fit.score(val, wanted[1]),
    )
    assert result["r2"] == pytest.approx(r2_score(wanted[2], best.predict(test)), abs=1e-4)
    assert result["r2_low"] < 1 - 4**-bits < result["r2_high"] and "accuracy" not in result
    assert result["mi_label_bits"] == pytest.approx(bits, abs=0.1)


def test_yes_no_labels_get_scikit_learn_s_mean_average_precision():
    rng, split = np.random.default_rng(0), own_split(1000)
    features = rng.normal(size=(1000, 10))
    findings = (features[:, :4] + rng.normal(size=(1000, 4)) > [0, 1, 1, 2]).astype(int)
    result = measure(features, findings, split=split, settings={"measure.only": "probe"})
    (train, val, test), wanted = (
        standardised(features, split),
        [findings[split == name] for name in ("train", "val", "test")],
    )
    fits = [OneVsRestClassifier(LogisticRegression(C=C)).fit(train, wanted[0]) for C in INVERSE_PENALTIES]
    best = max(fits, key=lambda fit: average_precision_score(wanted[1], fit.decision_function(val)))
    expected = average_precision_score(wanted[2], best.decision_function(test))
    assert result["mean_average_precision"] == pytest.approx(expected, abs=0.003)
    assert result["mean_average_precision_low"] < expected < result["mean_average_precision_high"]


@pytest.mark.parametrize(
    ("weighting", "weights"), [("uniform", "uniform"), ("similarity", lambda gap: np.exp(-gap / 0.5))]
)
def test_k_nn_votes_as_scikit_learn_s(weighting, weights):
    rng, split = np.random.default_rng(0), own_split(600)
    labels = rng.integers(2, size=600)
    features = rng.normal(size=(600, 5)) + labels[:, None]
    settings = {"only": "knn", "neighbours": 7, "knn_weighting": weighting, "knn_temperature": 0.5}
    voter = KNeighborsClassifier(7, weights=weights, metric="cosine").fit(
        features[split == "train"], labels[split == "train"]
    )
    expected = voter.score(features[split == "test"], labels[split == "test"])
    assert measure(features, labels, split=split, settings={"measure": settings})[
        "knn_accuracy"
    ] == pytest.approx(expected)


def test_without_labels_only_the_label_free_measures_are_taken():
    result = measure(np.random.default_rng(0).normal(size=(2000, 6)).astype(np.float16))
    assert (
        result["rankme"] == pytest.approx(6, abs=0.05) and result["tasks"] == {} and result["warnings"] == []
    )
    assert not {"accuracy", "mi_label_bits", "alignment"} & set(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.arange(99) % 2}, "100 rows but 'label' has 99"),
        ({"labels": np.ones(100)}, "is the same"),
        ({"groups": np.arange(50)}, "100 rows but groups has 50"),
        ({"groups": np.arange(100) // 50}, "No row is left"),
        ({"split": ["train"] * 99 + ["holdout"]}, "Row 99 of 'split' is 'holdout'"),
        ({"features": np.full((100, 2), np.nan, np.float32)}, "NaN"),
        ({"labels": None, "settings": {"measure.only": "probe"}}, "probe needs labels"),
        ({"settings": {"measure.only": "lidar"}}, "needs augmented views"),
        ({"settings": {"train.lr": 1}}, "train.lr has no effect"),
        ({"settings": {"measure.neighbors": 1}}, "Did you mean 'measure.neighbours'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    given = {"features": np.random.default_rng(0).normal(size=(100, 2)), "labels": np.arange(100) % 2}
    with pytest.raises(InputError, match=message):
        measure(**given | change)


def test_the_command_takes_columns_of_the_table_and_leaves_ids_out(tmp_path, cli):
    rng, labels, split = np.random.default_rng(0), np.repeat(["cat", "dog"], 100), own_split(200)
    features = rng.normal(size=(200, 3)) + 0.5 * (labels == "cat")[:, None]
    table = pd.DataFrame(features, columns=list("abc")).assign(id=range(200), kind=labels, part=split)
    table.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    options = [
        "--features",
        tmp_path / "t.csv",
        "--labels",
        "kind",
        "--split",
        "part",
        "--set",
        "measure.only=probe",
    ]
    status, out, error = cli("measure", *options, "--json")
    expected = measure(features, labels, split=split, settings={"measure.only": "probe"})
    assert status == 0 and "'id' (row numbers" in error
    assert json.loads(out)["tasks"]["kind"] == pytest.approx(expected["tasks"]["label"] | {"task": "kind"})
    assert f"{expected['accuracy']:.3f}" in cli("measure", *options)[1]


def test_a_measurement_that_is_nearly_always_zero_is_read():
    rng = np.random.default_rng(0)
    doses = np.where(np.arange(1000) % 19 == 0, 1 + rng.random(1000), 0.0)
    settings = {"measure.only": "mi_label_linear", "data.label_kind": "measurement"}
    result = measure(np.c_[doses, rng.normal(size=1000)], doses, split=own_split(1000), settings=settings)
    assert result["mi_label_linear_bits"] > 0.8 * stats.entropy([0.05, 0.95], base=2)


PROBE = {"measure.only": "probe"}


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=150)
    return rng.normal(size=(150, 5)) + np.eye(3, 5)[labels], labels


@pytest.mark.parametrize("names", [list("abcde"), [f"f{n}" for n in range(5)], list(range(5))])
def test_columns_saved_beside_the_features_give_no_label_away(rows, names):
    features, labels = rows
    beside = {
        "code": 7.0 - labels,
        "genus": labels // 2,
        "target": labels + 0.25,
        "note": np.where(labels, "seen", "not seen"),
        "part": own_split(150),
        "patient": np.arange(150) // 3 * 1.0,
    }
    result = measure(pd.DataFrame(features, columns=names).assign(**beside), labels, settings=PROBE)
    assert result["tasks"] == measure(features, labels, settings=PROBE)["tasks"] and result["accuracy"] < 0.8
    assert all(repr(name) in str(result["warnings"]) for name in beside)


def test_a_doubtful_column_is_left_out_of_an_embedding_and_named_elsewhere(rows):
    features, labels = rows
    table = pd.DataFrame(features).assign(sex=np.arange(150) % 2)
    assert measure(table, labels, settings=PROBE)["data"]["source"] == "150 rows of 5 features"
    result = measure(table.set_axis([*"abcde", "sex"], axis=1), labels, settings=PROBE)
    assert result["data"]["source"] == "150 rows of 6 features" and "'sex' hold" in result["warnings"][0]


def test_classes_that_training_cannot_meet_are_refused_or_named(rows):
    features, labels = rows
    with pytest.raises(InputError, match="within one group"):
        measure(features, labels, groups=labels)
    split = np.where(labels == 2, "test", "train")
    with pytest.raises(InputError, match="none in common"):
        measure(features, labels, split=split)
    split[:30] = "test"
    assert "no training row" in measure(features, labels, split=split, settings=PROBE)["warnings"][0]


def test_a_contest_s_test_rows_without_labels_are_left_out(rows):
    features, labels = rows
    split = np.repeat(["train", "test"], [100, 50])
    result = measure(features, np.where(split == "test", -1, labels), split=split, settings=PROBE)
    assert (result["n_train"], result["n_test"]) == (70, 20) and "50 row(s)" in result["warnings"][1]


def test_one_test_group_gives_no_interval(rows):
    result = measure(rows[0], rows[0][:, :2].sum(1) + rows[1], groups=np.arange(150) // 40, settings=PROBE)
    assert result["r2_low"] is None and "only 1 group" in result["warnings"][0]


def test_a_patient_entered_twice_stays_in_one_split():
    rng = np.random.default_rng(0)
    features, labels = np.tile(rng.normal(size=(300, 16)), (2, 1)), np.tile(rng.integers(2, size=300), 2)
    result = measure(features, labels, groups=np.arange(600) // 2, settings={"measure.only": "knn"})
    assert result["knn_accuracy"] < 0.65


def test_the_command_finds_labels_and_splits_where_people_keep_them(rows, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (features, labels), is_test = rows, np.arange(150) % 3 == 0
    flags, table = features[:, :2] + labels[:, None] > 1, pd.DataFrame(features).add_prefix("f")
    np.savez("all.npz", x=features, y=labels, is_test=is_test)
    table.assign(id=range(150), a=flags[:, 0], b=flags[:, 1], is_train=1 - is_test).to_csv(
        "t.csv", index=False
    )
    (other := pd.DataFrame({"id": range(150), "kind": labels})).to_csv("labels.csv", index=False)
    other[::-1].to_csv("reversed.csv", index=False)
    tags = [np.array(["a", "b"])[row].tolist() for row in flags]
    lists = {"x": list(features), "flags": list(flags), "tags": tags, "is_test": is_test}
    pd.DataFrame(lists).to_parquet("t.parquet")

    def run(options):
        return cli("measure", "--set", "measure.only=probe", "--json", "--features", *options.split())

    split = np.where(is_test, "test", "train")
    accuracy = measure(features, labels, split=split, settings=PROBE)["accuracy"]
    precision = measure(features, flags, split=split, settings=PROBE)["mean_average_precision"]
    for options in ("all.npz:x --labels y --split is_test", "t.csv --labels labels.csv --split is_train"):
        assert json.loads(run(options)[1])["accuracy"] == accuracy
    for options in (
        "t.csv --labels a,b --split is_train",
        "t.csv --labels a --labels b --set data.label_kind=multi --split is_train",
        "t.parquet --labels flags --split is_test",
        "t.parquet:x --labels tags --split is_test",
    ):
        assert json.loads(run(options)[1])["mean_average_precision"] == pytest.approx(precision)
    assert "different orders" in run("t.csv --labels reversed.csv:kind")[2]
    assert "call the column is_train" in run("t.csv --labels labels.csv --split a")[2]


def test_blocks_of_rows_change_no_vote_and_no_choice_of_penalty(rows, monkeypatch):
    settings = {"measure.only": "probe,knn"}
    whole = measure(*rows, settings=settings)
    monkeypatch.setattr("mi_ray.metrics.neighbours.BLOCK", 12)
    monkeypatch.setattr("mi_ray.mi.labels.logistic.CHUNK", 4)
    assert measure(*rows, settings=settings) == whole


def test_a_few_slides_with_tiles_of_every_class_still_show_their_bits():
    rng, slides = np.random.default_rng(0), np.arange(2400) % 8
    labels, features = rng.integers(2, size=2400), rng.normal(size=(2400, 4))
    features[:, 0] += 1.2 * labels
    result = measure(features, labels, groups=slides, settings={"measure.only": "mi_label_linear"})
    assert result["mi_label_linear_bits"] == pytest.approx(two_gaussians_bits(0.6), abs=0.08)
