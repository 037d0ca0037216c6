"""I(x; y | z): what x and y share beyond a third variable."""

__all__: list[str] = []
