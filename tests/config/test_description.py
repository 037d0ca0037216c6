import json

import pytest

import mi_ray
from mi_ray.config.description import qualifier
from mi_ray.config.measures import MEASURES
from tests.small_sweeps import TINY

MINE = """
import mi_ray

@mi_ray.metric("lower", unit="nats", title="spread of the features")
def spread(features):
    return features.std()
"""


def test_every_built_in_measure_is_described():
    for name, measure in MEASURES.items():
        assert measure.direction and (measure.meaning or measure.details), name


def test_qualifiers_keep_the_unit_last():
    assert [qualifier("mi_class_bits", part) for part in ("low", "kind")] == [
        "mi_class_low_bits",
        "mi_class_kind",
    ]
    assert qualifier("accuracy", "high") == "accuracy_high"


def test_a_mistyped_direction_is_refused():
    with pytest.raises(mi_ray.InputError, match="Did you mean 'lower'"):
        mi_ray.metric("low")


@pytest.mark.slow
def test_a_custom_metric_s_direction_reaches_the_search_and_correlate(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "described.py").write_text(MINE)
    base = TINY | {"measure.custom": "described:spread"}
    search = {"metric": "spread", "trials": 3, "asha": False}
    sweep = mi_ray.Sweep(base=base, grid={"train.lr": [0.001, 0.01, 0.1]}, search=search)
    table = sweep.run("out", ray=False)
    assert table.loc[table["val_spread"].idxmin(), "trial_id"] in (tmp_path / "out/best.yaml").read_text()

    (tmp_path / "described.py").unlink()  # the folder alone must know
    status, out, error = cli("correlate", "out", "--target", "uniformity", "--minimize", "--json")
    assert status == 0, error
    row = next(row for row in json.loads(out) if row["metric"] == "spread")
    assert (row["direction"], row["direction_known"], row["needs_labels"]) == (1, True, False)
