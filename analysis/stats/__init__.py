"""Correlations, intervals and comparisons over a table of trials."""

__all__: list[str] = []
