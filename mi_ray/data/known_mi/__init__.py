"""Paired data whose mutual information is known exactly."""
