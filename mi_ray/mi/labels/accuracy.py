"""From each held-out row's hit or miss to accuracy."""

import numpy as np


def accuracies(hits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The share of hits, and the mean of that share over the classes that are present."""
    counts = np.bincount(labels)
    recalls = np.bincount(labels, hits)[counts > 0] / counts[counts > 0]
    return {"accuracy": float(hits.mean()), "balanced_accuracy": float(recalls.mean())}
