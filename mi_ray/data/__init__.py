"""Image sets, batches and augmentation."""

__all__: list[str] = []
