import numpy as np
import pytest

from mi_ray.tables.identifiers import is_identifier, looks_like_group

RNG = np.random.default_rng(0)
ROWS = np.arange(150)
GAPPED = np.sort(RNG.choice(600, 150, replace=False))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("anything", ROWS, True),
        ("anything", RNG.permutation(GAPPED).astype(float), True),
        ("anything", [f"s{row}" for row in ROWS], True),
        ("anything", np.concatenate([ROWS[:70], ROWS[:30], ROWS[:50]]), True),
        ("ImageID", RNG.integers(10**9, size=150), True),
        ("Id", (ROWS % 50).astype(str), True),
        ("Id", RNG.permutation(ROWS % 50), True),
        ("Unnamed: 0", RNG.permutation(ROWS % 50), True),
        ("reads", np.sort(RNG.integers(10**6, size=150)), False),
        ("age", RNG.integers(20, 80, 150), False),
        ("weight", RNG.random(150).astype(str), False),
        ("refractive_index", RNG.random(150), False),
        ("digit", ROWS % 10, False),
        ("shape", ROWS % 50, False),
        ("class_id", ROWS % 50, False),
        ("patient_id", ROWS // 5, False),
        ("depth", ROWS[:8], False),
    ],
)
def test_identifiers(name, values, expected):
    assert is_identifier(name, values) == expected


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("PatientID", ROWS // 15, True),
        ("video", [chr(65 + row // 10) for row in ROWS], True),
        ("origin", [f"K{row // 5:03}" for row in ROWS], True),
        ("origin", ROWS // 5, True),
        ("origin", RNG.integers(30, size=150), False),
        ("fine_label", ROWS // 5, False),
        ("plant", [f"{chr(65 + row // 6)}wort" for row in ROWS], False),
        ("group", ROWS // 75, False),
        ("age_group", ROWS // 15, False),
        ("patient_age", RNG.integers(20, 80, 150), False),
        ("patient", ROWS, False),
    ],
)
def test_groups(name, values, expected):
    assert looks_like_group(name, values, labels=ROWS // 50) == expected
