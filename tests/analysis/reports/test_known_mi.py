"""The chapter 4 reports on made-up results, where the right words are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mi_ray.analysis.reports import estimator_factors, estimators, representations
from mi_ray.analysis.reports._estimator_claims import EstimatorClaims
from mi_ray.analysis.reports._known_mi import levels_of
from mi_ray.analysis.reports._plateau import rises
from mi_ray.known_mi.accuracy import staircase_curve
from mi_ray.store.manifest import Manifest

DEFAULTS = {
    **{"estimator": "nwj", "critic.name": "joint", "critic.depth": 2, "arm": None, "through": "none"},
    **{"data.domain": "image", "data.sources": 10, "data.side": 64, "data.nuisance": 0.0, "dimension": 4096},
    **{"level": 0, "true_bits": 2.0, "true_low_bits": 2.0, "truth": "exact", "kind": "lower_bound"},
    **{"diverged": False, "mi_bits": 1.5, "rmse_bits": 0.5, "encoder.layer": None, "staircase.steps": 4000},
}


def climbing(pace, steps=400):
    """A critic's estimates as it nears 2 bits. `pace` is its time constant, as a share of the steps."""
    return 2 * (1 - np.exp(-(np.arange(steps) + 0.5) / steps / pace))


def study(*cases, seeds=3, axes=()):
    rows = [
        DEFAULTS | case | {"seed": seed, "trial_id": f"{number}-{seed}"}
        for number, case in enumerate(cases)
        for seed in range(seeds)
    ]
    results = pd.DataFrame(rows)
    for column in ("rmse_bits", "mi_bits"):  # values that no seed changes have no interval
        results[column] += results["seed"] / 100
    curve = results[["trial_id", "level"]].assign(mean_bits=1.0, p05_bits=0.0, p95_bits=None)
    if "pace" in results:
        paces = results.set_index("trial_id")["pace"].fillna(0.01)
        curves = {pace: pd.DataFrame(staircase_curve(climbing(pace)[None], (2.0,))) for pace in set(paces)}
        curve = pd.concat([curves[pace].assign(trial_id=name) for name, pace in paces.items()])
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
    assert "3 of its 6 levels diverged" in page.findings[0].remarks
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


@pytest.mark.parametrize("limit", ["saturated", "diverged"])
def test_levels_at_which_both_critics_are_at_one_limit_stay_out_of_a_verdict(limit):
    infonce = {"estimator": "infonce"}
    low = [infonce, infonce | {"critic.name": "separable", "rmse_bits": 0.9}]
    high = [case | {"true_bits": 10.0, "level": 1, "rmse_bits": 4.0, limit: True} for case in low]
    [robust] = estimators.build(study(*low, *high)).findings
    assert robust.verdict == "contradicted" and robust.interval.mean == pytest.approx(0.4)
    assert verdicts(estimators.build(study(*high))) == ["not testable here"]


def findings(*cases):
    made_up = study(*cases)
    return EstimatorClaims(made_up, levels_of(made_up, ["critic.name"])).findings()


def test_a_level_s_rise_is_what_its_second_half_gained():
    wild = climbing(0.01)
    wild[-3] = -1e9  # as NWJ can
    curve = pd.DataFrame(staircase_curve(np.stack([climbing(0.5), wild]), (2.0, 2.0))).assign(trial_id="a")
    levels = pd.DataFrame({"trial_id": ["a", "a", "no curve"], "level": [1, 0, 0]})
    expected = [0, 2 * (np.exp(-0.375 / 0.5) - np.exp(-0.875 / 0.5)), np.nan]
    assert rises(levels, curve) == pytest.approx(expected, abs=0.001, nan_ok=True)


@pytest.mark.parametrize(
    ("rival", "words"),
    [
        ({"pace": 0.05}, ""),
        ({"pace": 0.5}, "by +0.60 bits"),
        ({"pace": -4}, "by -0.29 bits"),  # a curve that falls is no plateau either
        ({"pace": 0.5, "diverged": True}, ""),
        ({"pace": 0.5, "critic.name": "inner"}, ""),
        ({"pace": 1000, "mi_bits": 0.0, "staircase.steps": 400}, "not begun to learn"),
        ({"pace": 1000, "mi_bits": 0.0}, ""),  # it has had the paper's steps
    ],
)
def test_a_verdict_on_critics_that_were_still_learning_is_marked(rival, words):
    [found] = findings({}, {"critic.name": "separable", "rmse_bits": 2.0} | rival)
    assert found.verdict == "supported" and bool(found.limited) == bool(words) and words in found.remarks


def test_each_critic_is_set_against_the_joint_one():
    errors = {"joint": 0.5, "separable": 0.3, "bilinear": 1.5, "inner": 4.0}
    found = findings(*({"critic.name": name, "rmse_bits": error} for name, error in errors.items()))
    assert {each.name: (round(each.interval.mean, 6), each.verdict) for each in found} == {
        "joint_critic": (-0.2, "contradicted"),
        "joint_beats_bilinear": (1.0, "supported"),
        "joint_beats_inner": (3.5, "supported"),
    }


@pytest.mark.parametrize(
    ("domain", "bilinear", "verdict"),
    [
        ("gaussian", 0.5, "supported"),
        ("gaussian", 3.0, "contradicted"),
        ("text", 0.5, "contradicted"),
        ("text", 3.0, "supported"),
    ],
)
def test_smile_s_bilinear_critic_is_judged_on_its_estimate_and_not_its_error(domain, bilinear, verdict):
    smile = {"estimator": "smile-5", "data.domain": domain}
    [found] = findings(smile, smile | {"critic.name": "bilinear", "mi_bits": bilinear})
    assert found.verdict == verdict and found.interval.mean == pytest.approx(bilinear - 1.5)


@pytest.mark.parametrize(("domain", "bilinear"), [("text", 500.0), ("gaussian", -500.0)])
def test_a_critic_that_diverged_reads_neither_high_nor_low(domain, bilinear):
    smile = {"estimator": "smile-5", "data.domain": domain}
    [found] = findings(smile, smile | {"critic.name": "bilinear", "mi_bits": bilinear, "diverged": True})
    assert found.verdict == "not testable here" and "gives no estimate" in found.remarks


@pytest.mark.parametrize(("error", "verdict"), [(0.6, "supported"), (1.0, "contradicted")])
def test_figure_4_4_sets_mixed_pairs_against_text(error, verdict):
    [found] = findings({"data.domain": "text"}, {"data.domain": "mixed", "rmse_bits": error})
    assert (found.name, found.verdict) == ("mixed_like_text", verdict)
