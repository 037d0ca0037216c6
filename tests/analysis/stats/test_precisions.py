"""`auto` is bfloat16 on one machine and float32 on another, and a sweep may run on both."""

import pandas as pd
import pytest

from mi_ray.analysis.stats.precisions import mixed_precisions
from mi_ray.runtime import Runtime
from tests.small_sweeps import results, write_sweep


def table(*used, **columns):
    rows = {"trial_id": [f"{one}{place}" for place, one in enumerate(used)], "status": "done"}
    return pd.DataFrame(rows | {"train.precision": "auto", "precision_used": used} | columns)


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        ([table("float32", "bfloat16", "bfloat16")], "2 in bfloat16, 1 in float32"),
        ([table("float32"), table("bfloat16")], "1 in bfloat16, 1 in float32"),
        ([table("bfloat16+float32")], "1 in bfloat16+float32"),
        ([table("float32", "float32", encoder_precision_used=["float32", "bfloat16"])], "encoder_precision"),
        (
            [table("float32", "bfloat16").rename(columns={"train.precision": "critic.precision"})],
            "Set critic.",
        ),
    ],
)
def test_a_mixture_is_named(frames, said):
    (warning,) = mixed_precisions(frames)
    assert said in warning


@pytest.mark.parametrize(
    "columns",
    [
        {"train.precision": ["float32", "auto"]},
        {"train.epochs": [0, 1]},
        {"control": [True, False]},
        {"status": ["failed", "done"]},
        {"precision_used": ["the loop's own", "bfloat16"]},
    ],
    ids=str,
)
def test_a_precision_that_was_asked_for_or_trained_nothing_is_no_mixture(columns):
    assert mixed_precisions([table("float32", "bfloat16", **columns)]) == []


@pytest.mark.slow
def test_a_sweep_that_goes_on_on_another_machine_warns_wherever_it_is_read(
    cli, tmp_path, monkeypatch, no_figures
):
    monkeypatch.setattr("mi_ray.analysis.report.effects_lead", lambda study: None)
    base, out = {"measure": {"only": "knn,rankme", "tasks": "color"}}, tmp_path / "out"
    for rates, native in (([0.001, 0.002], "bfloat16"), ([0.001, 0.002, 0.003], "float32")):
        monkeypatch.setattr(
            Runtime, "precision", lambda _, asked="auto", native=native: native if asked == "auto" else asked
        )
        status, _, error = cli(
            "run", write_sweep(tmp_path, base, grid={"train.lr": rates}), "--out", out, "--no-ray"
        )
        assert status == 0 and ("mix precisions" in error) == (native == "float32"), error
    trained = results(out).query("not control").sort_values("train.lr")
    assert trained["precision_used"].tolist() == ["bfloat16", "bfloat16", "float32"]
    assert "2 in bfloat16, 1 in float32" in (out / "report.html").read_text()
    copy = (out / "results.csv").rename(tmp_path / "copy.csv")
    for source in (out, copy):
        assert "mix precisions" in cli("effects", source)[2]
        assert "mix precisions" in cli("correlate", source, "--target", "knn_accuracy")[2]
