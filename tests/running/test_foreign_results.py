from types import SimpleNamespace

import mi_ray
from tests.sample_files import write_npz


def test_what_evaluate_returns_becomes_rows_under_the_trial_s_own_seed(tmp_path):
    write_npz(tmp_path / "set.npz", per_class=20)
    measures = mi_ray.evaluate("small_cnn", tmp_path / "set.npz", settings={"measure.only": "probe,rankme"})
    trials = [SimpleNamespace(config={"seed": seed}, metrics=measures, error=None) for seed in (3, 4)]
    table = mi_ray.report_results(trials, tmp_path / "out")
    assert table[["seed", "task", "rankme"]].values.tolist() == [
        [s, "label", measures["rankme"]] for s in (3, 4)
    ]
    assert table["setting"].nunique() == 1 and "threads" not in table
