"""Image sets, batches and augmentation."""
