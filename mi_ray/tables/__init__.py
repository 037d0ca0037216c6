"""The one reader for tables (`table`) and arrays (`arrays`), and the writers (`writing`).

Nothing is re-exported here: `arrays` can load torch, which the analysis must never import.
"""

__all__: list[str] = []
