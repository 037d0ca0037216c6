"""Across trials: statistics, findings, figures and reports. Imports no torch and no Ray."""

__all__: list[str] = []
