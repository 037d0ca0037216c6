"""Typed, frozen settings. Imports no torch, so that a bad setting is refused at once."""

__all__: list[str] = []
