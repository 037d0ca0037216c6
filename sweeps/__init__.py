"""One short declaration per experiment. The first line of each docstring is its question."""

__all__: list[str] = []
