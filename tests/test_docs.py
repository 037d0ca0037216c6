"""The docs' examples run, and their references are complete."""

import glob
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mi_ray import Sweep
from mi_ray.config.encoder import EncoderConfig
from mi_ray.models.build import build_encoder
from mi_ray.training.stored_encoders import encoder_to_bytes
from tests import release
from tests.sample_files import write_class_folders

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_sweep_guide_runs(tmp_path, cli, monkeypatch, no_figures):
    """As written, but in this process and with short critics. tests/tune runs the same features on Ray."""
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    short, run = {"critic.steps": 2, "critic.batch_size": 32, "measure.only": "probe,mi_class"}, Sweep.run
    monkeypatch.setattr(Sweep, "run", lambda sweep: run(sweep, set=short, ray=False))
    options = ["--no-ray", *(part for key, value in short.items() for part in ("--set", f"{key}={value}"))]
    for language, code in blocks("docs/sweeps.md"):
        if name := re.match(r"# (\S+\.(?:yaml|py))\n", code):
            Path(name[1]).write_text(code.replace("trials: 40", "trials: 3"))
        elif language == "python":
            exec(code, {})
        else:
            for line in code.splitlines():
                status, _, error = cli(*shlex.split(line, comments=True)[1:], *options)
                assert status == 0, error
    done = {
        path.parent.name: path.read_text().count(",done,") for path in Path("results").glob("*/results.csv")
    }
    assert done == {"my-study": 6, "tonight": 3, "tonight-best": 3, "plugged": 1, "from-python": 4}
    assert ",sparsity," in Path("results/plugged/results.csv").read_text()


@pytest.mark.slow
def test_the_methods_guide_runs(tmp_path, cli, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    for _, code in blocks("docs/training-methods.md"):
        if name := re.match(r"# (\S+)\n", code):
            Path(name[1]).write_text(code := code[name.end() :])
            example = ROOT / "examples/methods" / name[1]
            assert name[1] == "tuned.yaml" or code == example.read_text()
    short = ["--no-ray", "--seeds", 1, "--set", "train.epochs=1", "--set", "measure.only=probe"]
    for name in ("mine", "tuned"):
        status, _, error = cli("run", f"{name}.yaml", *short)
        assert status == 0, error
    assert list(pd.read_csv("results/tuned/results.csv")["task"]) == ["label", "digits"] * 2


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    """The names that the examples use, and their files. Features are the noisy bits of four classes."""
    monkeypatch.chdir(tmp_path)
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    x, y = 8 * (labels[:, None] & [1, 2, 1, 2] > 0) - 4 + rng.standard_normal((2, 120, 4))
    for name, values in {"x": x, "y": y, "features": x}.items():
        np.save(name, values)
    np.savez("other", embeddings=y)
    pd.DataFrame(x, columns=list("abcd")).assign(species=labels).to_csv("table.csv", index=False)
    return {"x": x, "y": y, "features": x, "labels": labels, "shifted_features": y, "shifted_labels": labels}


@pytest.mark.slow
def test_the_readme_s_commands_run(arrays, cli):
    """Sweeps are only planned, and an untrained encoder stands in for the one to download."""
    write_class_folders("photos", per_class=20)
    pd.DataFrame(arrays["x"], columns=["accuracy", *"abc"]).to_csv("results.csv", index=False)
    runs = pd.DataFrame({"method": ["full", "no crop"] * 3, "seed": np.arange(6) // 2})
    runs.assign(accuracy=arrays["x"][:6, 0]).to_csv("runs.csv", index=False)
    Path("checkpoints").mkdir()
    for name in "ab":
        encoder = build_encoder(EncoderConfig(), 32)
        Path(f"checkpoints/{name}.safetensors").write_bytes(encoder_to_bytes(encoder))
    probe = ["--set", "measure.only=probe"]
    extras, ran = (
        {"run": ["--dry-run", "--no-timing"], "evaluate": probe, "compare": probe, "measure": probe},
        set(),
    )
    for line in re.split(r"\n| && ", blocks("README.md")[1][1].strip()):
        words = shlex.split(re.sub(r"timm/\S+", "small_cnn", line), comments=True)[1:]
        words = [match for word in words for match in (glob.glob(word) if "*" in word else [word])]
        status, _, error = cli(*words, *extras.get(words[0], []))
        assert status == 0, error
        ran.add(words[0])
    assert ran == {"list", "run", "new", "evaluate", "compare", "measure", "estimate", "effects", "correlate"}


@pytest.mark.slow
def test_the_estimating_guide_runs(arrays, cli):
    (_, commands), (_, code) = blocks("docs/estimating.md")[:2]
    assert [cli(*shlex.split(line)[1:])[0] for line in commands.splitlines()] == [0, 0]
    exec(code, arrays)
    assert arrays["result"].mi_bits == pytest.approx(2, abs=0.3)


@pytest.mark.slow
def test_the_embeddings_guide_runs(arrays, cli):
    (_, commands), (_, code) = blocks("docs/embeddings.md")[:2]
    short = ["--set", "measure.only=uniformity"]
    assert [cli(*shlex.split(line)[1:], *short)[0] for line in commands.splitlines()] == [0, 0]
    exec(code, arrays)
    assert arrays["result"]["mi_label_bits"] == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_the_masking_example_runs(arrays):
    exec(next(code for language, code in blocks("docs/bit-channel.md") if language == "python"), arrays)
    assert arrays["entropy"] == pytest.approx([1] * 4) and (arrays["masked"] == 0.5).mean() == 0.25


def test_the_architecture_example_runs(capsys):
    exec(next(code for language, code in blocks("docs/architecture.md") if language == "python"), {})
    assert 1 / 64 < float(capsys.readouterr().out) < 1


@pytest.mark.slow
@pytest.mark.xdist_group("fresh_columns")
@pytest.mark.parametrize(
    ("trainable", "page"),
    [("encoder", "results.md"), ("estimator", "estimator-benchmark.md"), ("bit_masking", "bit-channel.md")],
)
def test_every_column_of_a_fresh_run_is_described(trainable, page, fresh_columns):
    """Config keys have their own page. In a name, `*` stands for any measure."""
    text = "".join((ROOT / "docs" / name).read_text() for name in {"results.md", "measures.md", page})
    described = "|".join(name.replace("*", r"\w+") for name in re.findall(r"`([\w*]+)`", text))
    sections = {key.partition(".")[0] for key in release.defaults()[trainable]}
    measured = [name for name in fresh_columns[trainable] if name.partition(".")[0] not in sections]
    assert [name for name in measured if not re.fullmatch(described, name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_the_ablation_guide_runs_and_is_the_example(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    (_, sweep), (_, commands) = blocks("docs/ablations.md")[:2]
    Path("views.yaml").write_text(sweep)
    short = ["--no-ray", "--set", "train.epochs=1", "--set", "decide.max_seeds=3", "--set", "data.size=16"]
    run, effects = (shlex.split(line, comments=True)[1:] for line in commands.splitlines())
    assert cli(*run, *short)[0] == cli(*effects)[0] == 0
    assert pd.read_csv("paper/effects.csv")["setting"].tolist() == ["no crop", "no colour", "no flip"]
    example = ["run", ROOT / "examples/ablation.yaml", "--set", "images=photos", "--dry-run"]
    assert "24 already stored, 0 to run" in cli(*example, *short)[1]
