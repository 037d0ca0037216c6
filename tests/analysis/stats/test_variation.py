from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mi_ray.analysis.stats.variation import explained_variation


def explained(frame, *axes):
    return explained_variation(frame, "y", axes).set_index("source")


def grid():
    frame = pd.DataFrame(product([2, 8, 64], ["cnn", "vit"], range(4)), columns=["batch", "encoder", "seed"])
    noise = np.random.default_rng(0).normal(size=len(frame))
    return frame.assign(y=3 * (frame["batch"] == 8) * (1 + (frame["encoder"] == "vit")) + 0.3 * noise)


def test_a_full_grid_gives_the_analysis_of_variance():
    frame = grid()
    table = explained(frame, "encoder", "batch")

    def share(*axes):
        return frame.groupby(list(axes))["y"].transform("mean").var() / frame["y"].var()

    cells = share("batch", "encoder")
    assert table["raw_share"].to_dict() == pytest.approx(
        {
            "batch": share("batch"),
            "encoder": share("encoder"),
            "interactions": cells - share("batch") - share("encoder"),
            "seeds": 1 - cells,
        }
    )
    assert table.index[0] == "batch" and table["share"].sum() == pytest.approx(1)
    one_way = stats.f_oneway(*(rows["y"] for _, rows in frame.groupby("encoder")))
    assert explained(frame, "encoder").loc["encoder", "p"] == pytest.approx(one_way.pvalue)


def test_sampled_axes_with_a_peak_on_a_log_scale():
    u, v, idle, noise = np.random.default_rng(0).uniform(-1, 1, size=(4, 3000))
    frame = pd.DataFrame({"lr": 10 ** (3 * u), "decay": v, "idle": idle, "y": -3 * u**2 + v + noise})
    variances = pd.Series({"lr": 0.8, "decay": 1 / 3, "idle": 0, "unexplained": 1 / 3})
    shares = explained(frame, "idle", "lr", "decay")["share"]
    assert shares.to_dict() == pytest.approx((variances / variances.sum()).to_dict(), abs=0.02)


def test_noise_is_not_credited_to_an_axis():
    rng = np.random.default_rng(0)
    tables = [
        explained(pd.DataFrame(rng.normal(size=(24, 3)), columns=["a", "b", "y"]), "a", "b")
        for _ in range(40)
    ]
    axis = pd.DataFrame([table.loc["a"] for table in tables])
    assert axis["share"].median() < 0.03 < 0.1 < axis["raw_share"].median()
    assert (axis["p"] < 0.05).mean() < 0.15


def test_axes_that_change_together_are_one_source():
    frame = grid().assign(lr=lambda rows: rows["batch"] / 256, fixed=1)
    assert list(explained(frame, "batch", "lr", "fixed").index) == ["batch, lr", "seeds"]


def test_nothing_to_explain():
    assert explained(grid().assign(y=0.1), "batch").empty
    assert explained(grid()[:0], "batch").empty
    assert explained(grid()).empty


def test_seeds_are_blocks():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(product([0, 1], range(6)), columns=["blur", "seed"])
    frame["y"] = 5 * rng.normal(size=6)[frame["seed"]] + 0.5 * frame["blur"] + 0.2 * rng.normal(size=12)
    paired = stats.ttest_rel(*(rows["y"] for _, rows in frame.groupby("blur")))
    assert explained(frame, "blur").loc["blur", "p"] == pytest.approx(paired.pvalue) and paired.pvalue < 0.05
