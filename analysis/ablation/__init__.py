"""Each setting against its baseline: from a table of runs to verdicts, sentences and a forest plot."""

__all__: list[str] = []
