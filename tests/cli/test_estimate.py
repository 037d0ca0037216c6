import json

import numpy as np
import pandas as pd
import pytest

from mi_ray import estimate_mi


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, noise = np.random.default_rng(0).standard_normal((2, 240, 2))
    np.savez("pair.npz", x=x, y=x + noise)
    np.savetxt("x.csv", x, delimiter=",")
    kind = np.arange(240) % 2
    table = pd.DataFrame(x + 9 * kind[:, None], columns=["a", "b"]).assign(
        Kind=np.array(["cat", "dog"])[kind]
    )
    table.to_csv("pets.csv", sep=";", decimal=",")
    np.save("short.npy", x[:100])
    np.save("holes.npy", np.where(np.arange(240) == 17, np.nan, x[:, 0]))
    return x, x + noise


def test_json_matches_python_and_loses_no_row(cli, folder):
    status, out, err = cli("estimate", "--x", "x.csv", "--y", "pair.npz:y", "--estimator", "ksg", "--json")
    report = json.loads(out)
    assert status == 0
    assert report["mi_bits"] == pytest.approx(estimate_mi(*folder, estimator="ksg").mi_bits)
    assert {"low_bits", "high_bits", "kind", "ceiling_bits", "saturated"} <= set(report)
    assert report["details"]["rows"] == 240
    assert report["warnings"][0] in err


@pytest.mark.slow
def test_a_label_column_gives_both_class_quantities(cli, folder):
    report = json.loads(cli("estimate", "--x", "pets.csv", "--labels", "kind", "--json")[1])
    assert report["mi_bits"] == pytest.approx(1, abs=0.03) and report["saturated"]
    assert report["mi_class_bits"] == pytest.approx(1, abs=0.15)
    assert (report["label_entropy_bits"], report["accuracy"], report["balanced_accuracy"]) == (1, 1, 1)


def test_labels_too_rare_to_pair_still_give_their_mi_as_text(cli, folder):
    np.save("rare.npy", np.arange(240) < 3)
    status, out, err = cli("estimate", "--x", "x.csv", "--labels", "rare.npy", "--estimator", "gaussian")
    assert status == 0 and "I(x; label)" in out and "0.097 bits, 2 classes" in out
    assert "too small to pair" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x", "x.csv"], "either --y"),
        (["--x", "x.csv", "--y", "short.npy"], "x.csv has 240 rows but short.npy has 100"),
        (["--x", "holes.npy", "--y", "x.csv"], "holes.npy has NaN, infinity or empty cells in row 17"),
        (["--x", "pets.csv", "--labels", "knd"], "Did you mean 'Kind'"),
        (["--x", "pets.csv", "--labels", "gone.npy"], "no file gone.npy"),
    ],
)
def test_bad_input_exits_with_2(cli, folder, arguments, message):
    status, out, err = cli("estimate", *arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_minus_one_among_the_labels_is_named(folder):
    result = estimate_mi(folder[0], labels=np.arange(240) % 3 - 1, estimator="gaussian")
    assert "-1 counts as a class" in result.warnings[0]


@pytest.mark.parametrize(
    "inputs",
    [
        ["--x", "visits.csv:a", "--y", "visits.csv:b", "--given", "site"],
        ["--x", "first.csv", "--y", "second.csv", "--given", "site"],
        ["--x", "first.csv:a", "--y", "second.csv:b", "--given", "site.npy"],
    ],
)
def test_given_is_a_file_or_a_column_that_leaves_both_sides(cli, folder, inputs):
    site, (x, y) = np.arange(240) % 3, (side[:, 0] for side in folder)
    table = pd.DataFrame({"a": x + 9 * site, "b": y + 9 * site, "site": np.array(list("NSW"))[site]})
    for name, columns in {"visits": table.columns, "first": ["a", "site"], "second": ["site", "b"]}.items():
        table[columns].to_csv(f"{name}.csv", index=False)
    np.save("site.npy", site)
    report = json.loads(cli("estimate", *inputs, "--estimator", "gaussian", "--json")[1])
    assert report["mi_bits"] == pytest.approx(-np.log2(1 - np.corrcoef(x, y)[0, 1] ** 2) / 2, abs=0.02)
    assert report["p_value"] < 0.01


@pytest.mark.parametrize(
    ("flags", "units"), [(["--groups", "who"], "in 40 groups"), (["--ordered"], "blocks")]
)
def test_groups_and_blocks_are_reported(cli, folder, flags, units):
    np.savez("study.npz", x=folder[0], y=folder[1], who=np.arange(240) // 6)
    inputs = ["--x", "study.npz:x", "--y", "study.npz:y", "--estimator", "infonce", "--critic", "inner"]
    status, out, _ = cli("estimate", *inputs, *flags)
    assert status == 0 and units in out and "p-value" in out
