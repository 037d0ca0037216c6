"""A program written against a release keeps working. tests/release.py wrote down what each one offered."""

import inspect
import json
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

import mi_ray
from tests import release

RELEASES = {
    path.stem.removeprefix("release-"): json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("fixtures/release-*.json"))
}
assert RELEASES


def each(part):
    """Runs a test for each entry of that part of each release."""
    entries = [
        pytest.param(name, released, id=f"{version} {name}")
        for version, parts in RELEASES.items()
        for name, released in parts[part].items()
    ]
    return pytest.mark.parametrize(("name", "released"), entries)


@each("commands")
def test_a_command_takes_what_it_took(name, released):
    today = release.commands()[name]
    for flag, was in released.items():
        now = today[flag]
        assert now["values"] == was["values"] and now["repeats"] >= was["repeats"], flag
        assert was["required"] or now["default"] == was["default"], flag
    required = [flag for flag, now in today.items() if now["required"]]
    assert [flag for flag in required if not released.get(flag, {}).get("required")] == []


@each("presets")
def test_a_built_in_sweep_has_its_presets(name, released):
    assert set(released) <= mi_ray.Sweep.load(name).preset_names()


@each("defaults")
def test_no_key_is_gone_and_no_default_has_changed(name, released):
    # Trial ids leave defaults out, so a changed default would bring back numbers from other settings.
    today = release.defaults()[name]
    assert {key: today[key] for key in released} == released


@each("trial_ids")
def test_settings_are_accepted_and_give_the_same_trial_id(name, released):
    assert release.trial_id(*released) == name


@pytest.mark.xdist_group("fresh_columns")
@each("columns")
def test_no_column_is_gone(name, released, fresh_columns):
    assert [column for column in released if column not in fresh_columns[name]] == []


def check_calls(released, function):
    """Raises TypeError unless every call that the `released` arguments allowed still means the same."""
    was = inspect.signature(eval(f"lambda {released.replace('=', '=None')}: 0")).parameters.values()
    by_place = [each.name for each in was if each.kind <= each.POSITIONAL_OR_KEYWORD]
    by_name = {each.name: 0 for each in was if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    only_by_place = [name for name in by_place if name not in by_name]
    needed = {each.name: 0 for each in was if each.name in by_name and each.default is each.empty}

    today = inspect.signature(function)
    bind = today.bind_partial if re.search(r"\*\w", released) else today.bind  # `*rest` may have got names
    bind(*only_by_place, **by_name)
    bind(*only_by_place, **needed)
    for name, value in today.bind_partial(*by_place).arguments.items():
        if value in by_place and value in by_name and value != name:
            raise TypeError(f"{name} has taken the place of {value}")


def check_name(module, name, released):
    *path, last = name.split(".")
    owner = reduce(getattr, path, module)
    is_field = any(last in inspect.get_annotations(kind) for kind in getattr(owner, "__mro__", ()))
    if released is not None:
        check_calls(released, getattr(owner, last))
    elif not is_field:
        getattr(owner, last)


@pytest.mark.filterwarnings("ignore:mi_ray.* is now:DeprecationWarning")
@each("modules")
def test_a_module_s_names_resolve_and_take_their_arguments(name, released):
    import_module(name)
    module, broken = reduce(getattr, name.split(".")[1:], mi_ray), []
    for attribute, arguments in released.items():
        try:
            check_name(module, attribute, arguments)
        except (AttributeError, TypeError) as error:
            broken.append(f"{attribute}{'' if arguments is None else f'({arguments})'}: {error}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a, c=0, *, d=0: 0,
        lambda a, renamed, c=0, *, d=0: 0,
        lambda a, b, new=0, c=0, *, d=0: 0,
        lambda a, b, c, *, d=0: 0,
        lambda a, b, *, c=0, d=0: 0,
        lambda a, b, c=0: 0,
        lambda a, b, c=0, *, d=0, new: 0,
    ],
)
def test_a_break_in_the_arguments_is_noticed(changed):
    check_calls("a, b, c=, *, d=", lambda a, b=0, c=0, new=0, d=0: 0)
    with pytest.raises(TypeError):
        check_calls("a, b, c=, *, d=", changed)
