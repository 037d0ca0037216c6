"""Encoders and heads."""

__all__: list[str] = []
