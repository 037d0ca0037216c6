"""The result folder."""

__all__: list[str] = []
