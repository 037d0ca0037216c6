import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mi_ray import Sweep
from mi_ray.config.resolve import flatten, nest
from tests.small_sweeps import TINY, write_sweep

GOOD = (
    "name: café\nbase:\n  data: {n_train: 128, n_val: 64, n_test: 64, size: 16}\n  train.lr: 1e-3\nseeds: 2\n"
)


def plan(source, tmp_path, **options):
    sweep = source if isinstance(source, Sweep) else Sweep.load(source)
    return sweep.run(tmp_path / "out", dry_run=True, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    assert Sweep.load(tmp_path / "a.yaml").name == "café"
    assert plan(tmp_path / "a.yaml", tmp_path)[["seed", "train.lr"]].values.tolist() == [
        [0, 0.001],
        [1, 0.001],
    ]
    assert not (tmp_path / "out").exists()


BOMB = "a0: &a0 [1,1,1,1,1,1,1,1,1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: {train.temprature: 0.1}", "Did you mean 'train.temperature'?"),
        ("base: {trian: {epochs: 1}}", "Did you mean 'train.epochs'?"),
        ("base: {epochs: 1}", "train.epochs"),
        ("gird: {train.lr: [1]}", "Did you mean 'grid'?"),
        ("base: {train.pairing: simclear}", "Did you mean 'simclr'?"),
        ("base: {encoder.name: resnet188}", "resnet18"),
        ("base: {data.name: cifar-10}", "Did you mean 'cifar10'?"),
        ("base: {train.pairing: 'class:colour'}", "Did you mean 'color'?"),
        ("base: {data.name: photos, train.pairing: class}", "needs labels"),
        ("base: {data.path: photos}", "name=images"),
        ("base: {train.epochs: yes}", "true or false"),
        ("base: {train.loss: 'nowhere:loss'}", "no module 'nowhere'"),
        ("base: {train: {lr: 1}, train.lr: 2}", "given twice"),
        ("seeds: 1\nseeds: 2", "line 2: the key 'seeds' is given twice"),
        ("base:\n\ttrain.lr: 1", "line 2: it has a tab"),
        ("grid: {train.lr: []}", "axis train.lr is empty"),
        ("grid: {train.batch_size: [64, 1]}", "train.batch_size=1"),
        ("grid: {train.temperature: [0.1, 0]}", "train.temperature=0"),
        ("grid: {train.lr: [.nan]}", "finite"),
        ("sample: {train.lr: {loguniform: [0, 1]}}", "0 < low < high"),
        ("search: {metric: acuracy}\ngrid: {train.lr: [1, 2]}", "Did you mean 'accuracy'?"),
        ("search: {trials: 3}", "something to vary"),
        ("extends: infomn", "Did you mean 'infomin'?"),
        ("seeds: 0", "at least 1"),
        ("seeds: 1000000000", "the limit is 100,000"),
        ("base: " + "[" * 5000, "nested more than"),
        (BOMB, "aliases expand"),
        ("a: &a [*a]", "aliases expand"),
        ("#" * 2**20 + "\nseeds: 1", "larger than"),
        ("base: !!python/object/apply:os.getcwd []", "constructor"),
        ("", "should hold keys"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_one_error(tmp_path, cli, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    code, output, error = cli("run", tmp_path / "bad.yaml", "--out", tmp_path / "out")
    assert (code, output) == (2, "") and message in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "train.epochs"], "KEY=VALUE"),
        (["--grid", "train.lr="], "empty"),
        (["--preset", "labtop"], "Did you mean 'laptop'?"),
        (["--gpus-per-trial", "1.5"], "from 0 to 1"),
        (["--cpus-per-trial", "0"], "above 0"),
        (["--address", "ray://head:10001"], "ray job submit"),
        (["--preset", "paper"], "MNIST"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, cli, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    code, _, error = cli("run", "infomin", *options)
    assert code == 2 and message in error and not list(tmp_path.iterdir())


def test_paths_are_relative_to_the_file_but_options_to_the_working_directory(tmp_path, monkeypatch):
    from tests.sample_files import write_npz

    for folder in ("study", "elsewhere"):
        (tmp_path / folder).mkdir()
        write_npz(tmp_path / folder / "set.npz")
    (tmp_path / "study/s.yaml").write_text("base: {data: {name: images, path: set.npz}}")
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert plan("../study/s.yaml", tmp_path)["data.path"][0] == str(tmp_path / "study/set.npz")
    changed = plan("../study/s.yaml", tmp_path, set={"data.path": "set.npz"})
    assert changed["data.path"][0] == str(tmp_path / "elsewhere/set.npz")


def test_extends_keeps_the_parent_s_axes_and_presets(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "extends: infomin\nbase: {train.epochs: 7}\ngrid: {train.lr: [0.1, 0.2]}"
    )
    table = plan(tmp_path / "s.yaml", tmp_path, preset="smoke")
    trained = table[~table["control"]]
    assert len(trained) == 8 and len(table) == 10
    assert set(trained["train.epochs"]) == {7} and set(table["data.n_train"]) == {256}
    pinned = plan(
        tmp_path / "s.yaml", tmp_path, preset="smoke", set={"train.pairing": "simclr", "train.lr": "1"}
    )
    assert pinned["train.epochs"].tolist() == [7, 0, 0]


def test_more_samples_keep_the_earlier_draws(tmp_path):
    def draws(samples):
        axes = {"train.lr": {"log-uniform": ["1e-4", "1e-1"]}, "train.optimizer": {"choice": ["sgd", "lars"]}}
        return plan(Sweep("s", TINY, sample=axes, samples=samples), tmp_path)

    few, many = draws(3), draws(200)
    assert list(few["trial_id"]) == list(many["trial_id"][:3])
    assert 0.2 < (many["train.lr"] < 1e-3).mean() < 0.47 and many["train.optimizer"].nunique() == 2


@pytest.mark.slow
def test_the_new_file_runs_as_it_is_and_is_never_overwritten(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("new", "my: study")[0] == 0
    code, output, _ = cli("run", "my: study.yaml", "--dry-run", "--no-timing")
    assert code == 0 and "6 trials: 0 already stored, 6 to run" in output
    assert cli("new", "my: study")[0] == 2


@pytest.mark.slow
def test_names_stay_text(tmp_path, cli):
    name = "=SUM(A1)<script>alert(1)</script>[red]$x^$\x1b[2J"
    sweep = write_sweep(tmp_path, arms={name: {"train.lr": 0.1}, "b": {"train.lr": 0.2}}, question=name)
    code, output, error = cli("run", sweep, "--out", tmp_path / "out", "--no-ray")
    assert code == 0 and "\x1b" not in output + error and "[red]" in error
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "could not be made" not in page
    assert ",'=SUM(A1)" in (tmp_path / "out/results.csv").read_text()
    assert json.loads(cli("status", tmp_path / "out", "--json")[1])["trials"][0]["settings"].startswith(name)


KEYS = st.sampled_from("abc")


@given(
    st.dictionaries(KEYS, st.recursive(st.integers(), lambda inner: st.dictionaries(KEYS, inner, min_size=1)))
)
def test_dotted_and_nested_keys_say_the_same(nested):
    assert nest(flatten(nested)) == nested


@pytest.mark.parametrize("order", [1, -1])
def test_a_section_and_a_dotted_key_of_it_both_count(order):
    keys = [("data.name", "cifar10"), ("a.b.c", 1), ("data", {"size": 16}), ("a", {"b": {"d": 2}})][::order]
    assert nest(dict(keys)) == {"data": {"name": "cifar10", "size": 16}, "a": {"b": {"c": 1, "d": 2}}}
