"""Whatever a package calls public is documented, and its example runs."""

import ast
import doctest
import inspect
import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mi_ray
from tests.sample_files import write_class_folders

ROOT = Path(__file__).parents[1]
REFERENCE = runpy.run_path(ROOT / "docs/write_reference.py")
PUBLIC = REFERENCE["public"]()


@pytest.mark.parametrize("name", PUBLIC)
def test_its_arguments_and_result_are_described_and_its_example_runs(name, tmp_path, monkeypatch):
    thing = PUBLIC[name]
    text, is_method = inspect.getdoc(thing), "." in thing.__qualname__
    signature = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    described = re.findall(r"^    (\w+): ", text.partition("Args:\n")[2], re.MULTILINE)
    assert described and set(signature.parameters) - {"self", "args", "kwargs"} <= set(described)
    assert inspect.isclass(thing) or signature.return_annotation is None or "Returns:" in text

    monkeypatch.chdir(tmp_path)
    write_class_folders("photos", per_class=20)
    names = {"mi_ray": mi_ray, "np": np, "pd": pd, "torch": torch}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert not failed and (attempted or is_method)


def test_the_reference_pages_are_current():
    for name, text in REFERENCE["pages"]().items():
        assert text == (ROOT / "docs" / name).read_text("utf-8"), "Run python docs/write_reference.py"
        assert "| None |" not in text


def test_the_architecture_page_shows_every_package_and_loose_module():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    names = [package.__name__.rpartition(".")[2] + "/" for package in REFERENCE["packages"]()]
    loose = [path.name for path in (ROOT / "mi_ray").glob("[!_]*.py")]
    assert [name for name in names + loose if name not in page] == [] and len(loose) <= 8


def test_no_type_name_is_used_twice():
    files = [file for package in REFERENCE["packages"]() for file in Path(package.__path__[0]).glob("*.py")]
    names = Counter(
        node.name if isinstance(node, ast.ClassDef) else getattr(node.targets[0], "id", "")
        for file in files
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.ClassDef | ast.Assign)
    )
    assert [name for name, count in names.items() if count > 1 and re.match("[A-Z][a-z]", name)] == []
