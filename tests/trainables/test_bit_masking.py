import pandas as pd
import pytest
import torch

from mi_ray.config.bit_trial import BitTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.errors import InputError
from mi_ray.store.storage import LocalStorage
from mi_ray.trainables.bit_masking import run
from mi_ray.trial import TrialContext

SMALL = {
    "code_length": 8,
    "k": 3,
    "data": {"size": 12, "n_train": 32, "n_val": 12, "n_test": 15},
    "shifted.digits": {"n_train": 40, "n_val": 10, "n_test": 20},
    "network.channels": 4,
    "train": {"epochs": 2, "batch_size": 16},
    "mask": {"games": 30, "fractions": [1]},
    "critic": {"steps": 1, "sets": "none"},
}


@pytest.fixture(autouse=True)
def few_validation_games(monkeypatch):
    monkeypatch.setattr("mi_ray.bits.training.VALIDATION_GAMES", 30)


def small(**changes):
    return resolve_config(BitTrial, SMALL | changes)


@pytest.mark.slow
def test_rows():
    state = torch.get_rng_state()
    rows = pd.DataFrame(run(small(critic={"steps": 1})).rows)
    assert torch.equal(state, torch.get_rng_state())
    assert len(rows) == len(rows.drop_duplicates(["dataset", "strategy", "mask_fraction"])) == 2 * (1 + 3 * 2)
    assert dict(zip(rows.dataset, rows.n_images, strict=True)) == {"photos": 15, "digits": 70}
    assert (rows.accuracy <= rows.accuracy_ceiling).all()
    assert (rows.distance[rows.in_distribution] == 0).all()
    assert rows.mi_class_bits.notna().equals((rows.dataset == "digits") & (rows.mask_fraction <= 0.25))
    assert not rows.converged.any()


def test_a_stored_game_is_shared_and_a_damaged_one_trained_again(tmp_path):
    stages, storage = [], LocalStorage(tmp_path)

    def context(name):
        stages.clear()
        return TrialContext(storage=storage, trial_id=name, on_progress=lambda stage, _: stages.append(stage))

    first = run(small(), context("first"))
    second = run(small(convergence="none"), context("second"))
    assert "training" not in stages
    assert second.rows == [row | {"converged": True} for row in first.rows]
    storage.write(first.artifacts["game"], b"cut")
    assert run(small(), third := context("third")) == first
    assert "damaged" in third.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("stop_at", [("training", 0.75), ("masking digits", 1)])
def test_a_resumed_trial_gives_the_same_numbers(tmp_path, monkeypatch, stop_at):
    monkeypatch.setenv("MI_RAY_CHECKPOINT_SECONDS", "0")

    def stop(*progress):
        if progress == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(small(), TrialContext(storage=LocalStorage(tmp_path), on_progress=stop))
    seen = []
    resumed = run(
        small(), TrialContext(storage=LocalStorage(tmp_path), on_progress=lambda *at: seen.append(at))
    )
    assert ("training", 0.25) not in seen
    undisturbed = run(small())
    assert (resumed.rows, resumed.curves) == (undisturbed.rows, undisturbed.curves)


def test_too_few_images_are_refused_before_training():
    with pytest.raises(InputError, match=r"val split .* has 12 images, too few for k=14"):
        run(small(k=14), TrialContext(on_progress=lambda *_: pytest.fail("trained")))
