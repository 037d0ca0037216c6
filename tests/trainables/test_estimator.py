import json

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.errors import InputError
from mi_ray.known_mi import staircase
from mi_ray.known_mi.build import open_known_mi
from mi_ray.known_mi.flows import FLOWS
from mi_ray.known_mi.mapped import MappedPairs
from mi_ray.store.storage import LocalStorage
from mi_ray.trainables.estimator import run
from mi_ray.trial import TrialContext

SMALL = {
    "data.sources": 2,
    "data.side": 8,
    "staircase.bits": [1, 2],
    "staircase.steps": 6,
    "critic.width": 16,
}
NUISANCE = {
    "data.domain": "image",
    "data.nuisance": 0.5,
    "data.backgrounds": {"name": "noise", "n_train": 16},
}


def config(changes):
    return resolve_config(EstimatorTrial, SMALL | changes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"data.domain": "image", "critic.centre": True},
        {"through": "maf"},
        {"critic.precision": "bfloat16"},
    ],
)
def test_a_critic_follows_the_staircase(changes):
    quick = {"critic.name": "separable", "critic.lr": 0.01, "staircase.steps": 80, "staircase.bits": [1.5, 0]}
    rows = run(config(quick | changes)).rows
    assert [row["mi_bits"] for row in rows] == pytest.approx([1.5, 0], abs=0.3)
    assert [(row["kind"], row["ceiling_bits"], row["diverged"]) for row in rows] == [
        ("lower_bound", 6, False)
    ] * 2


def test_a_trial_uses_and_records_the_precision_asked_for():
    exact, rough = (run(config({"critic.precision": name})) for name in ("float32", "bfloat16"))
    assert (exact.info["precision"], rough.info["precision"]) == ("float32", "bfloat16")
    assert 0 < abs(exact.rows[0]["mi_bits"] - rough.rows[0]["mi_bits"]) < 0.02


def test_infonce_is_flagged_at_its_ceiling():
    changes = {
        "critic.name": "inner",
        "critic.batch_size": 4,
        "data.sources": 100,
        "staircase.bits": [0, 100],
    }
    assert [row["saturated"] for row in run(config(changes)).rows] == [False, True]


def test_the_gaussian_estimator_is_unbiased_on_gaussians():
    for row in run(config({"estimator": "gaussian", "classical.rows": 300})).rows:
        assert row["mi_bits"] == pytest.approx(row["true_bits"], abs=0.1)
        assert (row["truth"], row["kind"]) == ("exact", "plug_in")


def test_a_diverged_estimator_is_a_result():
    outcome = run(config({"estimator": "nwj", "critic.lr": 1e12, "staircase.steps": 60}))
    assert [(row["diverged"], row["mi_bits"]) for row in outcome.rows] == [(True, None)] * 2
    json.dumps([outcome.rows, outcome.curves], allow_nan=False)


@pytest.mark.parametrize("estimator", ["mine", "ksg"])
def test_a_resumed_trial_gives_the_same_numbers(estimator, tmp_path, monkeypatch):
    monkeypatch.setenv("MI_RAY_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(staircase, "STRETCH", 4)
    settings, shares = config({"estimator": estimator, "classical.rows": 32, "critic.centre": True}), []

    def stop_half_way(_stage, share):
        shares.append(share)
        if len(shares) == 2:
            raise KeyboardInterrupt

    context, before = (
        TrialContext(storage=LocalStorage(tmp_path), on_progress=stop_half_way),
        torch.get_rng_state(),
    )
    with pytest.raises(KeyboardInterrupt):
        run(settings, context)
    assert run(settings, context) == run(settings)
    assert shares == sorted(set(shares))
    assert torch.equal(torch.get_rng_state(), before)


def test_estimators_that_train_alike_share_one_run(tmp_path):
    shares = []
    context = TrialContext(storage=LocalStorage(tmp_path), on_progress=lambda _, share: shares.append(share))
    first, second = (run(config({"estimator": name}), context) for name in ("js", "fdime"))
    assert shares == [1.0]
    assert first != second == run(config({"estimator": "fdime"}))
    assert run(config({"estimator": "fdime", "seed": 1}), context) != second


def test_an_encoder_learns_the_sources_once_for_all_layers(tmp_path):
    stages = []
    context = TrialContext(storage=LocalStorage(tmp_path), on_progress=lambda stage, _: stages.append(stage))
    changes = NUISANCE | {
        "through": "encoder",
        "data.side": 16,
        "classifier": {"steps": 40, "batch_size": 16},
    }
    last, first = (run(config(changes | {"encoder.layer": at}), context).rows[0] for at in (None, "blocks.0"))
    assert stages.count("training") == 40
    assert first["source_accuracy"] == last["source_accuracy"] > 0.9
    assert first["layer_position"] < last["layer_position"]
    assert (last["truth"], last["dimension"], first["dimension"]) == ("upper_bound", 256, 1024)


@pytest.mark.parametrize(
    ("estimator", "flow", "domain"), [("mine", "maf", "gaussian"), ("js", "irevnet", "mixed")]
)
def test_a_step_stays_on_its_device_and_never_waits(estimator, flow, domain, tmp_path):
    np.savez(tmp_path / "text.npz", embeddings=np.eye(6), labels=[0, 1] * 3)
    data = NUISANCE | {"data.domain": domain, "data.text": tmp_path / "text.npz"} if domain == "mixed" else {}
    settings, meta = config(data | {"estimator": estimator}), torch.device("meta")
    pairs = open_known_mi(settings.data, meta).pairs
    flows = [FLOWS[flow](shape).to(meta) for shape in (pairs.x_shape, pairs.y_shape)]
    climber = staircase.StaircaseCritic(MappedPairs(pairs, *flows, invertible=True), settings, meta).to(meta)
    with FakeTensorMode(allow_non_fake_inputs=True):
        value, estimates = climber(0)
        value.backward()
    assert estimates.device == climber.critic.x_weight.grad.device == meta


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"estimator": "smile5"}, "Did you mean 'smile-5'"),
        ({"data.domain": "text"}, "data.text=PATH"),
        ({"data.nuisance": 1}, "no backgrounds"),
        ({"through": "encoder"}, "needs square images"),
        ({"data.domain": "image", "data.sources": 100}, "10×10 tiles"),
        ({"data.domain": "image", "staircase.bits": 3}, "at most 2 bits"),
        ({"staircase.bits": 40}, "at most 32 bits"),
    ],
)
def test_impossible_settings_are_refused_before_a_trial(changes, cause):
    with pytest.raises(InputError, match=cause):
        config(changes).fitted_to({})
