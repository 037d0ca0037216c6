"""Everything that touches Ray: start-up, resources, the runner and search."""

__all__: list[str] = []
