"""Mutual information: bounds, critics and estimation."""
