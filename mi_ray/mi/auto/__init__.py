"""The default estimator: several kinds of critic, mixed on validation rows and scored on test rows."""

__all__: list[str] = []
