"""Chapter 4 of Lee (2023): paired data whose MI is known, and the staircase that tests an estimator on it."""

__all__: list[str] = []
