"""Decoded image sets on disk, shared by every trial on a node."""

__all__: list[str] = []
