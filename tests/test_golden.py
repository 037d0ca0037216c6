"""No number changes by accident. tests/golden.py has the cases, and says how to record them again."""

import json

import pytest

from tests import golden

SLOW = ("bit_masking", "encoder untrained", "estimate auto labels")  # the label reader, many times over


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case in SLOW)) for case in golden.CASES]
)
def test_the_numbers_are_the_recorded_ones(case):
    recorded, now = json.loads(golden.FILE.read_text())[case], golden.computed(case)
    changed = [key for key in recorded if not golden.agree(key, recorded[key], now.get(key))]
    assert not changed, "\n".join(f"{key}: was {recorded[key]}, is {now.get(key)}" for key in changed)
