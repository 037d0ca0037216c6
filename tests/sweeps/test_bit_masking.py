import pandas as pd
import pytest

from mi_ray.config.bit_trial import BitTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.errors import InputError
from mi_ray.planning.space import Space
from mi_ray.sweeps.bit_masking import sweep
from tests.sample_files import write_cifar10, write_class_folders, write_mnist, write_npz


def test_paper_refuses_without_its_data(tmp_path):
    with pytest.raises(InputError, match=r"CIFAR-10.*data\.path"):
        sweep.run(tmp_path, preset="paper", ray=False)


@pytest.mark.slow
def test_paper_runs_on_files_in_the_real_formats(tmp_path, monkeypatch):
    monkeypatch.setattr("mi_ray.bits.training.VALIDATION_GAMES", 30)
    monkeypatch.chdir(tmp_path)
    write_cifar10("cifar", test_per_class=6)
    write_mnist("data/mnist")
    write_class_folders("data/colorectal_histology", side=50)
    write_npz("leaves.npz")
    paths = {"data.path": "cifar", "shifted.plant_village": "leaves.npz"}
    sizes = {"code_length": 8, "k": 3, "train.epochs": 1, "network.channels": 4, "critic.steps": 1}
    masks = {"mask.games": 12, "mask.fractions": 0.5, "critic.sets": "training", "critic.batch_size": 32}
    sweep.run("out", preset="paper", set=paths | sizes | masks, seeds=1, ray=False)
    rows = pd.read_csv("out/results.csv")
    assert set(rows.status) == {"done"}
    counts = dict(zip(rows.dataset, rows.n_images, strict=True))
    assert counts == {"cifar10": 60, "mnist": 140, "histology": 20, "plant_village": 40}
    assert set(rows.dropna(subset="mi_class_bits").dataset) == {"cifar10"}


def test_a_released_laptop_folder_keeps_its_trials():
    def trials(space):
        return [resolve_config(BitTrial, point.settings) for point in space.points()]

    released = Space().under(sweep.layer)  # the release had no preset on top
    assert trials(sweep.space("laptop", edition=1)) == trials(released) != trials(sweep.space("laptop"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"data.n_val": 8}, "the val split of data has 8"), ({"shifted.cdp.limit": 2}, "shifted.cdp has 6")],
)
def test_too_few_images_for_a_game_are_refused_before_any_trial(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        sweep.run(tmp_path, preset="smoke", set=changes | {"k": 10}, dry_run=True)
