import subprocess
import sys
from pathlib import Path

import pytest

from mi_ray import InputError, Sweep
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.method import warn_once
from mi_ray.config.resolve import plain, resolve_config
from tests.small_methods import FEW_STEPS, config_with, training_of

CODE = """
from pathlib import Path
from typing import Literal
import mi_ray
from mi_ray.methods.byol import BYOL

class Mine(mi_ray.Method):
    defaults = {"train.lr": 0.25, "views": [{}, {"jitter": 2}, {"size": 8}]}
    def __init__(self, backbone, width, weight=1, rate=0.5, on=False, widths=(8,), tag="a", cap=None,
                 kind: Literal["x", "y"] = "x", file: Path | None = None, act=dict): ...

class Child(BYOL):
    def __init__(self, backbone, width, extra=0.0, **rest): ...

class Needy(mi_ray.Method):
    def __init__(self, backbone, width, depth): ...

class Reads(mi_ray.Method):
    def __init__(self, backbone, width, file=Path("a.txt"), logs=Path("logs")): ...

class Plain: ...

def train(data, seed, epochs=3): ...
"""


@pytest.fixture(autouse=True)
def code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kinds.py").write_text(CODE)


def ids(*changes):
    return [Sweep(base=FEW_STEPS | each).run("out", dry_run=True)["trial_id"].item() for each in changes]


def test_text_becomes_what_the_default_or_the_annotation_says():
    given = {"weight": "0.5", "rate": "1e-3", "on": "true", "widths": "4,2", "tag": "007", "cap": "3"}
    arguments = config_with({"method": {"name": "kinds:Mine", "file": "a.txt", **given}}).method.arguments
    typed = {"weight": 0.5, "rate": 0.001, "on": True, "widths": (4, 2), "tag": "007", "cap": 3}
    assert arguments == typed | {"kind": "x", "file": Path("a.txt").absolute()}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method.name": "boyl"}, "Did you mean 'byol'"),
        ({"method": {"name": "byol", "momentun": 0.9}}, "Did you mean 'method.momentum'"),
        ({"method": {"name": "kinds:Mine", "wieght": 2}}, "Did you mean 'method.weight'"),
        ({"method": {"name": "kinds:Child", "momentum": 2}}, "method.momentum=2: .*less than or equal to 1"),
        ({"method": {"name": "kinds:Mine", "rate": "fast"}}, "method.rate='fast'"),
        ({"method": {"name": "kinds:Mine", "rate": True}}, "true or false"),
        ({"method": {"name": "kinds:Mine", "rate": "nan"}}, "finite"),
        ({"method": {"name": "kinds:Mine", "kind": "z"}}, "'x' or 'y'"),
        ({"method.name": "kinds:Mien"}, "Did you mean 'Mine'"),
        ({"method.name": "kinds:Needy"}, "needs method.depth"),
        ({"method.name": "kinds:Plain"}, "subclass of mi_ray.Method"),
        ({"method.name": "byol", "train.loss": "infonce"}, "both say how to train"),
        ({"method.momentum": 0.9}, "needs method.name"),
        ({"views": 4}, "needs method.name"),
        ({"method.name": "byol", "views": 1}, "takes 2 to 64"),
        ({"method.name": "byol", "views": 10**9}, "from 1 to 64"),
        ({"method.name": "byol", "views.2.jiter": 1}, "Did you mean 'views.2.jitter'"),
        ({"method.name": "byol", "views.2.jitter": -1}, "views.2.jitter=-1"),
        ({"method.name": "byol", "views.2.crop_max": 0.1}, "above crop_max"),
        ({"method.name": "simclr", "train.pairing": "supcon"}, "method.name=supcon"),
        ({"method.name": "simclr", "negatives": "noise"}, "`negatives` needs"),
        ({"method.name": "supervised", "data.name": "noise"}, "supervised needs labels"),
        ({"method.name": "kinds:train", "measure.every": 1}, "Monitor"),
        ({"transfer.other": "noise"}, "transfer.other has no labels"),
        ({"transfer.color": "digits"}, "Rename it"),
        ({"transfer": "digits"}, "transfer.sketches=PATH"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        ids({"measure.tasks": None} | settings)


def test_defaults_lie_under_explicit_keys():
    mine = config_with({"method.name": "kinds:Mine"})
    assert mine.train.lr == 0.25 and [view.over(mine.augment).jitter for view in mine.view_groups] == [
        0.5,
        2,
        0.5,
    ]
    mine = config_with(
        {"method.name": "kinds:Mine", "train.lr": 0.005, "augment.jitter": 0, "views.3.jitter": 1}
    )
    assert mine.train.lr == 0.005 and [view.over(mine.augment).jitter for view in mine.view_groups] == [
        0,
        0,
        1,
    ]
    assert [view.side(32) for view in mine.view_groups] == [32, 32, 8]
    child = config_with({"method.name": "kinds:Child"})
    assert child.views == config_with({"method.name": "byol"}).views and "momentum" in child.method.arguments


def test_a_head_has_any_shape():
    method = training_of(
        config_with({"method": {"name": "byol", "head_widths": "8,6,4", "head_norm": "none"}})
    )[0]
    assert [layer.out_features for layer in method.objective.head[::2]] == [8, 6, 4]


def test_the_id_is_of_the_resolved_settings():
    byol, mine = {"method.name": "byol"}, {"method.name": "kinds:Mine"}
    bare, spelled, other = ids(byol, byol | {"augment.crop_scale": 0.2}, byol | {"method.momentum": 0.5})
    assert bare == spelled != other
    bare, spelled, other = ids(mine, mine | {"method.rate": "0.5"}, mine | {"method.weight": 2})
    assert bare == spelled != other
    Path("kinds.py").write_text(CODE + "# edited")
    assert ids(mine) != [bare]
    assert len(set(ids({}, {"method.name": None}))) == 1


@pytest.mark.parametrize("name", ["dino", "supervised", "kinds:Mine", "kinds:train"])
def test_a_record_says_only_what_ran_and_gives_the_same_config(name):
    config = config_with({"method.name": name})
    assert "train.loss" not in plain(config) and ("train.lr" in plain(config)) == (name != "kinds:train")
    assert plain(resolve_config(EncoderTrial, plain(config))) == plain(config)


def test_a_train_key_reaches_the_argument_of_its_name_or_is_named_in_a_warning(caplog):
    assert (
        config_with({"method.name": "moco", "train.temperature": 0.7}).method.arguments["temperature"] == 0.7
    )
    assert config_with({"method.name": "kinds:train"}).method.arguments == {"epochs": 2}
    config_with({"method.name": "kinds:Child", "train.temperature": 0.7})
    assert "no effect: train.temperature" in caplog.text


@pytest.mark.parametrize(
    ("idle", "cure"),
    [
        ({"train.lars_trust": 0.02}, {"train.optimizer": "lars"}),
        ({"train.decay_all": True, "train.optimizer": "lars"}, {"train.optimizer": "sgd"}),
        ({"augment.blur_probability": 1}, {"augment.blur_kernel": 3}),
        ({"views.2.blur_probability": 1, "method.name": "byol"}, {"views.2.blur_kernel": 3}),
        (
            {"method.head_dim": 8, "method.name": "byol", "method.head_widths": 4},
            {"method.head_widths": None},
        ),
        ({"encoder.mean": 0.5, "method.name": "kinds:train"}, {"method.name": "kinds:Mine"}),
    ],
)
def test_a_key_that_waits_on_another_is_named_in_a_warning(idle, cure, caplog):
    warn_once.cache_clear()
    config_with(idle | cure)
    assert "no effect" not in caplog.text
    config_with(idle)
    assert f"{next(iter(idle)).rpartition('.')[2]} has no effect" in caplog.text


def test_an_ablation_names_what_its_methods_defaults_change_besides(caplog):
    ablate = {"byol": {"method.name": "byol", "train.lr": 0.1}, "loop": {"method.name": "kinds:train"}}
    base = FEW_STEPS | {"method.name": "simclr"}
    Sweep(base=base, ablate=ablate, seeds=2).run("out", dry_run=True)
    (warning,) = [message for message in caplog.messages if "also differs" in message]
    assert "in augment.jitter_saturation (0.5, against 1.0), views.2.solarize_probability (0.2," in warning
    assert "train.lr" not in warning


@pytest.mark.parametrize("given", [{}, {"method.file": "a.txt"}])
def test_the_id_covers_a_file_that_a_default_names_or_types(given):
    found = []
    for content in ("one", "other"):
        Path("a.txt").write_text(content)
        found += ids({"method.name": "kinds:Reads"} | given)
    assert found[0] != found[1]


def test_a_built_in_method_is_checked_without_torch():
    code = (
        "import sys; from mi_ray.config.encoder_trial import EncoderTrial;"
        "assert EncoderTrial(method={'name': 'dino'}).n_views > 2 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
