"""Correlations, intervals and comparisons over a table of trials."""
