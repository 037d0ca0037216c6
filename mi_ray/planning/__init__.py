"""From a declared space to checked, identified trials. Imports no torch and no Ray."""

__all__: list[str] = []
