"""The docs' examples run, and their references are complete."""

import glob
import re
import runpy
import shlex
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import mi_ray
from mi_ray import Sweep
from mi_ray.models.small_cnn import SmallCNN
from tests import release
from tests.sample_files import write_class_folders

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT_RUN = "--no-ray --set train.epochs=1 --set data.limit=100"


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def first_block(page, language):
    return next(code for kind, code in blocks(page) if kind == language)


def words(output):
    return set(re.findall(r"[A-Za-z_]{2,}", output))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A folder with the examples, and the sample files that they write."""
    folder = tmp_path_factory.mktemp("clone")
    (folder / "examples").symlink_to(ROOT / "examples")
    with chdir(folder), torch.random.fork_rng(devices=[]):
        runpy.run_path("examples/sample_files.py")
    return folder


@pytest.fixture
def paste(clone, cli, monkeypatch):
    """Runs a page's first commands, with options added to `run`. Returns all that the last one printed."""
    monkeypatch.chdir(clone)

    def run(page, run_options=""):
        for line in first_block(page, "sh").replace("python examples/sample_files.py\n", "").splitlines():
            typed = shlex.split(line, comments=True)
            program, *arguments = (name for word in typed for name in sorted(glob.glob(word)) or [word])
            if program == "python":
                with torch.random.fork_rng(devices=[]):
                    runpy.run_path(*arguments)
                continue
            status, out, error = cli(*arguments, *(run_options.split() if arguments[0] == "run" else []))
            assert status == 0, error
        return out + error

    return run


@pytest.mark.slow
@pytest.mark.xdist_group("clone")
@pytest.mark.parametrize("name", ["compare-checkpoints", "embeddings", "monitor", "estimating"])
def test_a_guide_s_first_commands_print_what_it_shows(name, paste):
    """Word for word. The last digits depend on the CPU, and so may a close verdict."""
    page = f"docs/{name}.md"
    assert words(first_block(page, "text")) - words(paste(page)) <= {"cannot", "tell"}


@pytest.mark.slow
@pytest.mark.xdist_group("clone")
def test_the_guides_that_train_start_with_commands_that_run(paste, no_figures):
    page = "docs/ablations.md"
    shown, printed = first_block(page, "text"), paste(page, f"{SHORT_RUN} --set decide.max_seeds=3")
    assert words(shown.splitlines()[0]) - {"needed"} <= words(printed)
    assert pd.read_csv("paper/effects.csv")["setting"].tolist() == ["no crop", "with labels"]
    assert first_block(page, "yaml") == Path("examples/digits.yaml").read_text()

    page = "docs/clusters.md"
    assert first_block(page, "text").splitlines()[0] in paste(page, SHORT_RUN)
    assert "infomin" in paste("docs/papers.md", "--dry-run --no-timing")


def test_the_readme_s_sweep_is_the_example():
    shown = yaml.safe_load(first_block("README.md", "yaml").replace("photos", '"${images}"'))
    example = yaml.safe_load((ROOT / "examples/ablation.yaml").read_text())
    assert shown == {key: example[key] for key in example.keys() - {"name", "question", "variables"}}


@pytest.mark.slow
def test_the_readme_s_sweep_is_planned(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    Path("views.yaml").write_text(first_block("README.md", "yaml"))
    status, out, error = cli("run", "views.yaml", "--dry-run", "--no-timing")
    assert status == 0 and "no colour" in out, error


@pytest.mark.slow
def test_the_monitor_s_lines_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    exec(first_block("docs/monitor.md", "python"), names := {"mi_ray": mi_ray, "backbone": SmallCNN()})
    assert 0 < names["measures"]["knn_accuracy"] <= 1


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
    assert done == {"my-study": 6, "tonight": 3, "tonight-best": 3, "plugged": 1, "from-python": 2}
    assert ",sparsity," in Path("results/plugged/results.csv").read_text()


@pytest.mark.slow
def test_the_methods_guide_runs(tmp_path, cli, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    for _, code in blocks("docs/training-methods.md"):
        if name := re.match(r"# (\S+)\n", code):
            Path(name[1]).write_text(code)
    for name in ("mine", "tuned"):
        status, _, error = cli(
            "run", f"{name}.yaml", *SHORT_RUN.split(), "--seeds", 1, "--set", "measure.only=probe"
        )
        assert status == 0, error
    assert list(pd.read_csv("results/tuned/results.csv")["task"]) == ["label", "digits"] * 2


@pytest.mark.slow
def test_the_masking_example_runs():
    """Features are the noisy bits of four classes."""
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    x, y = 8 * (labels[:, None] & [1, 2, 1, 2] > 0) - 4 + rng.standard_normal((2, 120, 4))
    names = {"features": x, "shifted_features": y, "shifted_labels": labels}
    exec(first_block("docs/bit-channel.md", "python"), names)
    assert names["entropy"] == pytest.approx([1] * 4) and (names["masked"] == 0.5).mean() == 0.25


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


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.is_file()):
        return target.exists()
    prose = re.sub(r"```.*?```", "", target.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


def test_pages_that_the_code_names_exist():
    folders = ("mi_ray", "analysis", "sweeps", "trainables", "benchmarks", "examples")
    files = [file for name in folders for file in (ROOT / name).rglob("*") if file.is_file()]
    sources = [file.read_text("utf-8") for file in files if file.suffix in (".py", ".yaml", ".ipynb")]
    links = set(re.findall(r"(?:docs/|\]\()([\w-]+\.md(?:#[\w-]+)?)", "\n".join(sources)))
    assert links and [link for link in links if not leads_somewhere(link, PAGES[1])] == []
