"""Users' own images and labels, and published sets, from their files."""

__all__: list[str] = []
