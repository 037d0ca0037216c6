import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Before torch is imported: tests run side by side, and never touch the user's cache.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("RAY_worker_niceness", "0")  # at Ray's own 15, workers starve beside other tests
_cache = tempfile.TemporaryDirectory(prefix="mi-ray-cache-")
os.environ["MI_RAY_CACHE"] = _cache.name

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest first, so that no core idles at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("processes"))


@pytest.fixture
def cli(capsys):
    """Runs `mi-ray ARGS` in this process; returns (exit status, stdout, stderr)."""
    from mi_ray.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def fresh_columns():
    """Each trainable's result columns, and each command's JSON keys, from runs of today's code."""
    from tests.release import columns

    return columns()


@pytest.fixture
def no_figures(monkeypatch):
    """Reports without their analysis, which takes longer than a tiny trial."""
    from mi_ray.analysis.page import Page

    monkeypatch.setattr(
        "mi_ray.analysis.report._build", lambda study: Page("", [f"{len(study.results)} rows"])
    )
