import pandas as pd
import pytest
from scipy.stats import ttest_rel

from mi_ray.analysis.findings import Interval, judge, paired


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
