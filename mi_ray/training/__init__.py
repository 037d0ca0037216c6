"""The training loop, losses and optimisers."""

__all__: list[str] = []
