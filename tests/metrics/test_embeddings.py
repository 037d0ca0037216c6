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
        ({"groups": np.arange(100) % 2}, "No row is left"),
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
    assert status == 0 and "'id' holds row numbers" in error
    assert json.loads(out)["tasks"]["kind"] == pytest.approx(expected["tasks"]["label"] | {"task": "kind"})
    assert f"{expected['accuracy']:.3f}" in cli("measure", *options)[1]


def test_a_measurement_that_is_nearly_always_zero_is_read():
    rng = np.random.default_rng(0)
    doses = np.where(np.arange(1000) % 19 == 0, 1 + rng.random(1000), 0.0)
    settings = {"measure.only": "mi_label_linear", "data.label_kind": "measurement"}
    result = measure(np.c_[doses, rng.normal(size=1000)], doses, split=own_split(1000), settings=settings)
    assert result["mi_label_linear_bits"] > 0.8 * stats.entropy([0.05, 0.95], base=2)
