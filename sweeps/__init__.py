"""One short declaration per experiment. The first line of each docstring is its question."""
