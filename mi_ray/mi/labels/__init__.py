"""The one reader of labels: from features to held-out class probabilities, and from those to bits."""

__all__: list[str] = []
