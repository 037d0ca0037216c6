import math
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pytest

from mi_ray.errors import InputError
from mi_ray.metrics.supervised_bounds import supervised_loss_bounds

TABLE = pd.read_csv(Path(__file__).parents[1] / "fixtures/lee2023/table_5_4.csv")


@pytest.mark.parametrize("row", TABLE.to_dict("records"))
def test_reproduces_table_5_4(row):
    # The table omits the loss. Arora's bound is linear in it, so that column gives it back.
    at_0, at_1 = (supervised_loss_bounds(loss, 64, 511)["arora"] for loss in (0, 1))
    bounds = supervised_loss_bounds((row["arora"] - at_0) / (at_1 - at_0), 64, 511)
    for name in ("nozawa_sato", "ash", "bao"):
        assert bounds[name] == pytest.approx(row[name], abs=0.002)


@pytest.mark.parametrize(("classes", "negatives"), [(2, 1), (10, 9), (10, 510), (100, 126), (300, 1022)])
def test_agrees_with_exact_arithmetic(classes, negatives):
    covering = sum(
        (-1) ** j * math.comb(classes, j) * (classes - j) ** (negatives + 1) for j in range(classes)
    )
    at_0, at_1 = (supervised_loss_bounds(loss, classes, negatives)["nozawa_sato"] for loss in (0, 1))
    assert 2 / (at_1 - at_0) == pytest.approx(
        float(Fraction(covering, classes ** (negatives + 1))), rel=1e-9, abs=0
    )


def test_undefined_bounds_are_none():
    def undefined(*arguments):
        return {name for name, value in supervised_loss_bounds(*arguments).items() if value is None}

    assert undefined(3.0, 1000, 510) == {"arora", "nozawa_sato"}
    assert undefined(3.0, 2, 65_536) == {"arora", "ash"}  # they overflow
    assert len(undefined(math.nan, 10, 510)) == 4
    with pytest.raises(InputError, match="2 classes"):
        supervised_loss_bounds(1.0, 1, 510)
