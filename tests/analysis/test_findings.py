import pandas as pd
import pytest
from scipy.stats import ttest_rel

import mi_ray
from mi_ray.analysis.bits_held import reading
from mi_ray.analysis.findings import Finding, Interval, judge, paired


def test_differences_are_paired_by_seed_as_scipy_does():
    first = pd.DataFrame({"seed": [0, 1, 2, 2, 9], "x": [1.0, 2.5, 2.0, 4.0, 7.0]})
    second = pd.DataFrame({"seed": [2, 1, 0], "x": [2.9, 1.0, 0.2]})
    interval = paired(first, second, "x")
    expected = ttest_rel([1.0, 2.5, 3.0], [0.2, 1.0, 2.9]).confidence_interval()
    assert (interval.low, interval.high, interval.n) == pytest.approx((*expected, 3))


@pytest.mark.parametrize(
    ("low", "high", "verdicts"),
    [
        (2, 3, "sccs"),
        (0.5, 3, "?c?s"),
        (-0.5, 0.5, "ccss"),
        (-3, 3, "????"),
        (-3, 0, "c???"),
        (-3, -2, "cscc"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdicts):
    words = {"s": "supported", "c": "contradicted", "?": "cannot tell"}
    for rule, letter in zip(("above", "below", "no effect", "not below"), verdicts, strict=True):
        assert judge(Interval((low + high) / 2, low, high, 3), rule, 1) == words[letter]


def test_one_seed_can_never_tell():
    assert {judge(Interval.of([100.0]), rule, 1) for rule in ("above", "below", "no effect")} == {
        "cannot tell"
    }


def test_a_claim_has_the_interval_and_the_seeds_needed_of_effects():
    runs = pd.DataFrame({"arm": ["base"] * 4 + ["new"] * 4, "seed": [0, 1, 2, 3] * 2})
    runs["accuracy"] = [0.70, 0.74, 0.71, 0.69, 0.73, 0.73, 0.75, 0.70]
    [row] = mi_ray.effects(runs).to_dict("records")
    finding = Finding("", "", "", paired(runs[4:], runs[:4], "accuracy"), "above", 0, "")
    assert (finding.interval.low, finding.interval.high) == pytest.approx((row["low"], row["high"]))
    assert (finding.verdict, finding.seeds_needed) == (row["verdict"], row["seeds_needed"])


@pytest.mark.parametrize(
    ("best", "linear", "words"),
    [
        ((0.2, 0.4), (0.05, 0.3), "more, by both readers"),
        ((-0.4, -0.2), (-0.08, -0.02), "less, by both readers"),
        ((0.01, 0.05), (-0.05, 0.05), "the same, by both readers"),
        ((-0.05, 0.05), (0.2, 0.4), "easier to read linearly; no more is present"),
        ((-0.3, -0.1), (0.2, 0.4), "easier to read linearly; the best reader finds less"),
        ((-0.3, 0.3), (0.2, 0.4), "easier to read linearly; the best reader cannot tell"),
        ((-0.05, 0.05), (-0.3, 0.3), "the linear reader cannot tell; the best reader finds as much"),
        ((-0.3, 0.3), (-0.3, 0.3), "cannot tell"),
    ],
)
def test_two_readers_must_agree(best, linear, words):
    assert reading(*(Interval(sum(ends) / 2, *ends, 3) for ends in (best, linear)), 0.1) == words
