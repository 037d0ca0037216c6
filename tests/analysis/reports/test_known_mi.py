"""The chapter 4 reports on made-up results, where the right words are known."""

from types import SimpleNamespace

import pandas as pd
import pytest

from mi_ray.analysis.reports import estimator_factors, estimators, representations
from mi_ray.store.manifest import Manifest

DEFAULTS = {
    **{"estimator": "nwj", "critic.name": "joint", "critic.depth": 2, "arm": None, "through": "none"},
    **{"data.domain": "image", "data.sources": 10, "data.side": 64, "data.nuisance": 0.0, "dimension": 4096},
    **{"level": 0, "true_bits": 2.0, "true_low_bits": 2.0, "truth": "exact", "kind": "lower_bound"},
    **{"diverged": False, "mi_bits": 1.5, "rmse_bits": 0.5, "encoder.layer": None, "staircase.steps": 4000},
}


def study(*cases, seeds=3, axes=()):
    rows = [
        DEFAULTS | case | {"seed": seed, "trial_id": f"{number}-{seed}"}
        for number, case in enumerate(cases)
        for seed in range(seeds)
    ]
    results = pd.DataFrame(rows)
    results["rmse_bits"] += results["seed"] / 100  # values that no seed changes have no interval
    curve = results[["trial_id", "level"]].assign(mean_bits=1.0, p05_bits=0.0, p95_bits=None)
    return SimpleNamespace(
        looks=None, manifest=Manifest("made up"), results=results, axes=list(axes), curve=lambda _: curve
    )


def verdicts(page):
    return [finding.verdict for finding in page.findings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "seeds", "verdict"), [(2.0, 3, "supported"), (0.3, 3, "contradicted"), (2.0, 1, "cannot tell")]
)
def test_a_verdict_follows_the_results(error, seeds, verdict):
    cases = {}, {"critic.name": "separable", "rmse_bits": error}
    assert verdicts(estimators.build(study(*cases, seeds=seeds))) == [verdict]
    cases = {}, {"data.nuisance": 1.0, "rmse_bits": error}
    assert verdicts(estimator_factors.build(study(*cases, seeds=seeds))) == [verdict]
    cases = {"data.nuisance": 1.0, "rmse_bits": error}, {"data.nuisance": 1.0, "through": "encoder"}
    assert verdicts(representations.build(study(*cases, seeds=seeds))) == [verdict]


def test_a_diverged_estimator_counts_against_itself_and_never_wins():
    failed = {"critic.name": "separable", "diverged": True, "mi_bits": None, "rmse_bits": None}
    page = estimators.build(study({}, failed))
    assert page.findings[0].interval.mean == pytest.approx(9.49)
    assert "separable" not in page.answer[0] and "3 of 6 trials diverged" in page.answer[-1]
    for report in (estimators, estimator_factors, representations):
        assert "3 of 3 trials diverged" in report.build(study(failed)).answer[-1]


def test_overlap_is_called_an_upper_bound():
    assert not estimators.build(study({})).notices
    (notice,) = estimators.build(study({"true_low_bits": 1.7, "class_error": 0.012})).notices
    assert "upper bound" in notice and "1.2%" in notice and "1.70" in notice


def test_a_short_run_says_so():
    assert "100 steps" in estimators.build(study({"staircase.steps": 100})).notices[0]


def test_an_added_axis_is_shown_and_not_averaged_away():
    cases = {"critic.lr": 0.1, "rmse_bits": 3.0}, {"critic.lr": 0.01}
    page = estimators.build(study(*cases, axes=["critic.lr"]))
    assert page.summary["error, joint"].tolist() == ["3.01", "0.51"]
    assert "that of NWJ, critic.lr=0.01" in page.answer[0]


def test_unfinished_cases_are_not_compared():
    cases = {}, {"data.sources": 100}, {"estimator": "dv", "data.sources": 100, "rmse_bits": 9.0}
    assert estimator_factors.build(study(*cases)).findings[0].interval.mean == 0


def test_levels_at_which_both_critics_read_the_ceiling_stay_out_of_a_verdict():
    infonce = {"estimator": "infonce"}
    low = [infonce, infonce | {"critic.name": "separable", "rmse_bits": 0.9}]
    high = [case | {"true_bits": 10.0, "level": 1, "rmse_bits": 4.0, "saturated": True} for case in low]
    [robust] = estimators.build(study(*low, *high)).findings
    assert robust.verdict == "contradicted" and robust.interval.mean == pytest.approx(0.4)
    assert verdicts(estimators.build(study(*high))) == ["not testable here"]
