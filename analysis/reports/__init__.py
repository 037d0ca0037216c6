"""One module per question: each turns a study into report sections."""

from collections.abc import Callable
from importlib import import_module

from mi_ray.config.catalog import built_in_reports

__all__: list[str] = []


def open_settings_of(report: str) -> Callable[..., set[str]] | None:
    """What tells `decide` the settings that a report's undecided claims read, if the report has that."""
    if report not in built_in_reports():
        return None
    return getattr(import_module(f"{__name__}.{report}"), "open_settings", None)
