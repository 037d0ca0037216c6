"""Many bits: a copula's density ratio on held-out rows, which has no ceiling and so is no bound."""

__all__: list[str] = []
