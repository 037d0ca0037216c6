"""Follows the guide, with real trials and checkpoints, and checks what it says of trials."""

import glob
import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_digits

import mi_ray
from mi_ray.models import hub
from mi_ray.models.small_cnn import SmallCNN
from mi_ray.store.folder import ResultFolder
from mi_ray.trial import TrialContext
from mi_ray.tune.execution import execute
from mi_ray.tune.launch import Launch

PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("compare-checkpoints.md", "encoders.md")]
STUDY = "results/my-study"
PROBE = {"measure.only": "probe"}


def run_sweep(out, base, grid):
    """The trials and the manifest of a sweep, without Ray and without its report."""
    base = {"data.name": "images", "data.path": "photos", "train.epochs": 1, "train.pairing": "class"} | base
    run = mi_ray.Sweep("my-study", base=base | PROBE, grid=grid).prepare(out, "laptop", {}, Launch(ray=False))
    run.folder.write_manifest(run.manifest)
    contexts = [
        TrialContext(storage=run.folder.storage, trial_id=j.id, shared_id=j.shared_id) for j in run.jobs
    ]
    return [
        execute(job, context, lambda job: job.config) for job, context in zip(run.jobs, contexts, strict=True)
    ]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, digits = tmp_path_factory.mktemp("project"), load_digits(n_class=4)
    pixels, labels = (digits.images * 15).astype(np.uint8), digits.target
    with chdir(folder), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for row in range(80):
            Path(f"photos/{labels[row]}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[row]).save(f"photos/{labels[row]}/{row}.png")
        np.savez("sketches.npz", images=255 - pixels[80:160], labels=labels[80:160])
        records = run_sweep(STUDY, {}, {"train.lr": [0.001, 0.01, 0.1]})
        Path("checkpoints").mkdir()
        for name, record in zip("ab", records, strict=False):
            shutil.copy(Path(STUDY, record.artifacts["encoder"]), f"checkpoints/{name}.safetensors")
    return folder, records


@pytest.fixture
def records(made, monkeypatch):
    monkeypatch.chdir(made[0])
    return made[1]


@pytest.mark.slow
def test_every_example_in_the_guide_runs(records, cli, monkeypatch, tmp_path):
    state = torchvision.models.resnet18().state_dict()
    torch.save({f"module.encoder_{k}.{key}": value for k in "qk" for key, value in state.items()}, "moco.pth")
    # A tiny network stands in for the Hub's.
    config = {"architecture": "test_resnet", "pretrained_cfg": {"input_size": [3, 16, 16]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setattr(hub, "_resolve", lambda name, _: hub.Published(tmp_path, name))

    text = "".join(page.read_text("utf-8") for page in PAGES)
    blocks = re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL)
    assert len(blocks) >= 4
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("TRIAL_ID", records[0].trial_id).splitlines():
            words = [name for word in shlex.split(line) for name in sorted(glob.glob(word)) or [word]]
            status, out, err = cli(*words[1:])
            assert status == 0, (line, err)
            assert "accuracy" in out or "Wrote" in out


def test_a_trial_evaluates_to_its_stored_numbers(records):
    for name in (f"{STUDY}:{records[1].trial_id[:8]}", f"{STUDY}/trials/{records[1].trial_id}.json"):
        result = mi_ray.evaluate(name, "photos", settings=PROBE)
        assert result["tasks"]["label"].items() <= records[1].rows[0].items()
        assert result["warnings"] == []


def test_a_split_that_leaks_training_images_is_pointed_out(records):
    result = mi_ray.evaluate(f"{STUDY}:{records[0].trial_id}", "photos", settings=PROBE | {"data.seed": 1})
    assert "Set data.seed=0" in result["warnings"][0]


def test_trials_are_chosen_on_validation_images_alone(records, cli, tmp_path):
    folder = ResultFolder(shutil.copytree(STUDY, tmp_path / "copy"))
    for trial_id, (validation, test) in zip(
        folder.stored_ids(), [(0.9, 0.1), (0.1, 0.9), (0.8, 0.2)], strict=True
    ):
        record = folder.record(trial_id)
        record.rows[0] |= {"val_accuracy": validation, "accuracy": test}
        folder.write_record(record)
    rows = json.loads(cli("compare", tmp_path / "copy", "--top", 2, "--json")[1])
    assert {row["encoder"].rpartition(":")[2] for row in rows} == set(folder.stored_ids()[::2])
    assert all(row["trial"].startswith("train.lr=") for row in rows)


def test_a_plugins_trial_loads_and_says_when_its_code_changed(records):
    Path("guide_net.py").write_text("from torch import nn\ndef make(): return nn.Conv2d(3, 8, 5)\n")
    [record] = run_sweep("results/own", {"encoder.name": "guide_net:make"}, {})
    name = f"results/own:{record.trial_id}"
    result = mi_ray.evaluate(name, "photos", settings=PROBE)
    assert (result["accuracy"], result["warnings"]) == (record.rows[0]["accuracy"], [])
    Path("guide_net.py").write_text("from torch import nn\ndef make(): return nn.Conv2d(3, 8, 5, 2)\n")
    assert "has changed" in mi_ray.evaluate(name, "photos", settings=PROBE)["warnings"][0]


def test_one_architecture_and_prefix_serve_all_files(records, cli, tmp_path):
    for name in ("one", "two"):
        torch.save(
            {role: SmallCNN().state_dict() for role in ("student", "teacher")}, tmp_path / f"{name}.pt"
        )
    files = (tmp_path / "one.pt", f"{tmp_path}/two.pt:student", "checkpoints/a.safetensors")
    options = ("--architecture", "small_cnn", "--prefix", "teacher", "--data", "photos", "--json")
    loaded = {row["encoder_info"]["weights"] for row in json.loads(cli("compare", *files, *options)[1])}
    assert loaded == {"one.pt:teacher", "two.pt:student", "a.safetensors"}


def test_export_refuses_what_would_lose_data(records, cli, tmp_path):
    out, trial_id = tmp_path / "new" / "a.safetensors", records[0].trial_id
    assert cli("export-encoder", STUDY, trial_id, "--out", out)[0] == 0
    assert out.read_bytes() == Path(STUDY, records[0].artifacts["encoder"]).read_bytes()
    copy = shutil.copytree(STUDY, tmp_path / "copy")
    (copy / records[0].artifacts["encoder"]).write_bytes(out.read_bytes()[:-1])
    for arguments, message in [
        ((STUDY, trial_id), "--overwrite"),
        ((STUDY, trial_id[:-1] + "x", "--overwrite"), f"Did you mean '{trial_id}'"),
        (("photos", trial_id, "--overwrite"), "not a result folder"),
        ((copy, trial_id, "--overwrite"), "missing or damaged"),
    ]:
        status, _, err = cli("export-encoder", *arguments, "--out", out)
        assert (status, message in err) == (2, True)
