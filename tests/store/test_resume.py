"""What running into a folder again does."""

import errno
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

from mi_ray import InputError, Sweep
from mi_ray.config.measures import MEASURES
from mi_ray.models.small_cnn import SmallCNN
from mi_ray.store.storage import LocalStorage
from mi_ray.training.contrastive import ContrastiveTraining
from tests.sample_files import write_npz
from tests.small_sweeps import TINY, numbers, records, results, write_sweep

pytestmark = pytest.mark.usefixtures("no_figures")


@pytest.fixture
def trainings(monkeypatch):
    started, original = [], ContrastiveTraining.run

    def counted(self, *arguments):
        started.append(self.config.seed)
        return original(self, *arguments)

    monkeypatch.setattr(ContrastiveTraining, "run", counted)
    return started


def run(out, seeds=2, grid=None, **changes):
    return Sweep("tiny", TINY, grid, seeds).run(out, set=changes, ray=False)


@pytest.mark.slow
def test_only_what_is_missing_runs(tmp_path, trainings):
    run(tmp_path)
    stored = records(tmp_path)
    table = run(tmp_path, seeds=3, grid={"train.temperature": [0.2, 0.5]})
    assert sorted(trainings) == [0, 0, 1, 1, 2, 2] and len(table) == 6
    assert stored.items() <= records(tmp_path).items()


@pytest.mark.slow
def test_changes_after_training_never_train_again(tmp_path, trainings, monkeypatch):
    first = run(tmp_path, seeds=1, grid={"critic.batch_size": [8, 16]})
    added = run(tmp_path, seeds=1, **{"measure.only": "probe,uniformity,rankme"})
    inner = run(tmp_path, seeds=1, **{"encoder.layer": "blocks.1"})
    assert first["uniformity"].nunique() == 1 and added["uniformity"][0] == first["uniformity"][0]
    assert added["rankme"][0] > 1 and inner["uniformity"][0] != first["uniformity"][0]

    corrected = replace(MEASURES["uniformity"], function="mi_ray.metrics.spectrum:rankme", version=2)
    monkeypatch.setitem(MEASURES, "uniformity", corrected)
    again = run(tmp_path, seeds=1)
    assert again["trial_id"][0] == first["trial_id"][1] and again["rankme"][0] == added["rankme"][0]
    assert trainings == [0]


@pytest.mark.slow
def test_measures_during_training_change_nothing_else(tmp_path):
    plain = run(tmp_path / "a", seeds=1, **{"train.epochs": 3})
    watched = run(tmp_path / "b", seeds=1, **{"train.epochs": 3, "measure.every": 2})
    untrained = run(tmp_path / "c", seeds=1, **{"train.epochs": 0})
    curve = json.loads(*records(tmp_path / "b").values())["curves"]["measures"]
    assert curve["epoch"] == [0, 2, 3] and len(set(curve["uniformity"])) == 3
    assert curve["uniformity"][0] == untrained["uniformity"][0]
    assert curve["uniformity"][2] == watched["uniformity"][0] == plain["uniformity"][0]


@pytest.mark.slow
def test_changed_data_weights_or_code_never_bring_back_old_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_npz(tmp_path / "set.npz")
    torch.save(SmallCNN(0.5).state_dict(), "weights.pt")
    Path("helper.py").write_text("VALUE = 1\n")
    Path("mine.py").write_text("from helper import VALUE\ndef score(features):\n    return VALUE\n")
    settings = {"data.name": "images", "data.path": "set.npz", "encoder.weights": "weights.pt"}
    settings |= {"measure.custom": "mine:score", "measure.tasks": "main"}
    tables = [run("out", seeds=1, **settings)]
    Path("helper.py").write_text("VALUE = 2\n")
    tables.append(run("out", seeds=1, **settings))
    torch.save(SmallCNN(0.5).state_dict(), "weights.pt")
    tables.append(run("out", seeds=1, **settings))
    write_npz(tmp_path / "set.npz", seed=1)
    tables.append(run("out", seeds=1, **settings))
    table = pd.concat(tables)
    assert table["trial_id"].nunique() == 4 and list(table["score"]) == [1, 2, 2, 2]
    assert table["uniformity"].nunique() == 3
    assert len(results("out")) == 1 and len(pd.read_csv("out/earlier_results.csv")) == 3
    assert "also keeps 3 trials" in Path("out/report.html").read_text()

    Path("set.npz").rename("renamed.npz")
    stored = records("out")
    run("out", seeds=1, **settings | {"data.path": "renamed.npz"})
    assert records("out") == stored


@pytest.mark.slow
def test_failures_are_recorded_and_run_again_only_when_asked(tmp_path, cli):
    (tmp_path / "faults.py").write_text(
        "from pathlib import Path\n"
        "def raises(a, b):\n"
        "    if not Path(__file__).with_name('mended').exists():\n"
        "        raise KeyError('no such thing')\n"
        "    return (a - b).square().mean()\n"
        "def nan(a, b, temperature):\n"
        "    return a.sum() * float('nan')\n"
    )
    sweep = write_sweep(tmp_path, grid={"train.loss": ["faults:raises", "faults:nan", "infonce"]})
    command = ["run", sweep, "--out", tmp_path / "out", "--no-ray"]
    assert cli(*command)[0] == 1
    table, stored = results(tmp_path / "out"), records(tmp_path / "out")
    assert list(table["status"]) == ["failed", "failed", "done"]
    assert "no such thing" in table["error"][0] and "became nan at step 1" in table["error"][1]
    page = (tmp_path / "out/report.html").read_text()
    assert "2 trials failed" in page and "1 rows" in page
    assert "1 done, 0 running, 2 failed, 0 missing" in cli("status", tmp_path / "out")[1]

    (tmp_path / "mended").touch()
    assert cli(*command)[0] == 1 and records(tmp_path / "out") == stored
    assert cli(*command, "--retry-failed")[0] == 1
    assert list(results(tmp_path / "out")["status"]) == ["done", "failed", "done"]


@pytest.mark.slow
def test_cut_files_are_named_and_only_their_trial_is_redone(tmp_path, cli, trainings):
    command = ["run", write_sweep(tmp_path, seeds=2), "--out", out := tmp_path / "out", "--no-ray"]
    cli(*command)
    whole, stored = results(out), records(out)
    cut = out / f"trials/{whole['trial_id'][1]}.json"
    weights = out / json.loads(cut.read_text())["artifacts"]["encoder"]
    (out / "checkpoints").mkdir(exist_ok=True)
    (out / f"checkpoints/{cut.stem}-training.pt").write_bytes(b"PK\x03\x04")
    for path in (cut, weights, out / "study.json"):
        path.write_bytes(path.read_bytes()[:100])
    code, _, error = cli(*command)
    assert code == 0 and all(name in error for name in (cut.name, weights.name, "training.pt"))
    assert trainings == [0, 1, 1] and len(stored.items() & records(out).items()) == 1
    pd.testing.assert_frame_equal(numbers(results(out)), numbers(whole), check_exact=True)


def test_a_full_disk_is_named_and_loses_nothing(tmp_path, cli, monkeypatch, trainings):
    command = ["run", write_sweep(tmp_path), "--out", out := tmp_path / "out", "--no-ray"]
    cli(*command)
    stored, write = records(out), LocalStorage.write

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def filling(self, name, content):
        if name.startswith("encoders/"):
            patch.setattr("os.fsync", full)
        write(self, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStorage, "write", filling)
        code, _, error = cli(*command, "--seeds", 2)
    assert code == 1 and "No space left on device" in error
    assert records(out) == stored and len(results(out)) == 1 and not list(out.rglob("*.partial"))
    assert cli(*command, "--seeds", 2)[0] == 0 and trainings == [0, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("results.csv", "mine", "not mi-ray's"),
        ("study.json", '{"name": "mine"}', "not mi-ray's"),
        ("study.json", '{"format": 99}', "Upgrade mi-ray"),
    ],
)
def test_other_people_s_folders_are_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        run(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, content)]


@pytest.mark.slow
def test_an_export_rebuilds_the_report_and_reruns(tmp_path, cli):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/own.py").write_text("def width(features):\n    return features.shape[1]\n")
    sweep = write_sweep(tmp_path / "mine", {"measure.custom": "own:width"}, grid={"train.lr": [0.01, 0.02]})
    cli("run", sweep, "--out", tmp_path / "mine/out", "--no-ray")
    original = results(tmp_path / "mine/out")
    assert cli("export", tmp_path / "mine/out", "--out", tmp_path / "a.zip")[0] == 0
    shutil.rmtree(tmp_path / "mine")
    zipfile.ZipFile(tmp_path / "a.zip").extractall(theirs := tmp_path / "theirs")
    assert not list(theirs.rglob("*.safetensors"))
    assert cli("report", theirs)[0] == 0
    pd.testing.assert_frame_equal(results(theirs), original)
    assert cli("run", theirs / "sweep.yaml", "--out", tmp_path / "rerun", "--no-ray")[0] == 0
    pd.testing.assert_frame_equal(numbers(results(tmp_path / "rerun")), numbers(original))


def test_tensorboard_events_hold_the_curve(tmp_path):
    import struct

    from tensorboardX.proto.event_pb2 import Event

    run(tmp_path, seeds=1)
    content, losses = next(tmp_path.glob("tensorboard/*/events.out.tfevents.*")).read_bytes(), []
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        losses += [value.simple_value for value in event.summary.value if value.tag == "train/loss"]
    assert losses == pytest.approx(json.loads(*records(tmp_path).values())["curves"]["train"]["loss"])


@pytest.mark.slow
def test_a_search_keeps_its_history_through_other_runs_and_skips_invalid_points(tmp_path, trainings):
    grid = {"train.pairing": ["simclr", "supcon"], "train.loss": ["infonce", "byol"]}
    search = Sweep("tiny", TINY, grid, search={"trials": 9})
    first = search.run(tmp_path, ray=False)
    run(tmp_path, seeds=1, **{"train.epochs": 2})
    assert len(first) == 3 and list(search.run(tmp_path, ray=False)["trial_id"]) == list(first["trial_id"])
    assert len(trainings) == 4


def test_a_stopped_trial_finishes_when_the_grid_is_run_whole(tmp_path):
    run(tmp_path, seeds=1)
    (path,) = tmp_path.glob("trials/*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"status": "stopped", "rows": []}))
    assert list(run(tmp_path, seeds=1)["status"]) == ["done"]


def test_a_plug_in_edited_during_a_run_changes_none_of_its_trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edited.py").write_text(
        "from pathlib import Path\n"
        "def value(features):\n"
        "    return 1\n"
        "def edit(images):\n"
        "    Path('edited.py').write_text('def value(features): return 2')\n"
        "    return images\n"
    )
    assert list(
        run("out", **{"augment.custom": "edited:edit", "measure.custom": "edited:value"})["value"]
    ) == [1, 1]


@pytest.mark.slow
def test_the_stored_sweep_file_tells_a_source_from_a_folder_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_npz(tmp_path / "photos/set.npz")
    base = {
        "data": {"name": "images", "path": "photos/set.npz", "size": 16},
        "train.epochs": 1,
        "measure.only": "knn",
    }
    table = Sweep("tiny", base, {"negatives": [None, "photos"]}).run("out", ray=False)
    assert list(Sweep.load("out/sweep.yaml").run("out", dry_run=True)["trial_id"]) == list(table["trial_id"])
