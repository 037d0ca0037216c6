"""Finds the files that a table names by id alone, without folder or extension, as contests do."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.folders import scan
from mi_ray.data.readers.labels import a_few, clean_name
from mi_ray.errors import InputError
from mi_ray.tables.identifiers import name_words

_NOT_THE_IMAGES = {"mask", "masks", "labels", "annotations", "segmentation", "thumbnails"}


class FileIndex:
    """The image files under a folder, by name. The folder is listed only when it is first needed."""

    def __init__(self, folder: str, table: Path) -> None:
        self._folder, self._table = folder, table

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in scan(self._folder).all_files():
            name = clean_name(os.path.basename(path))
            stem = os.path.splitext(name)[0]
            for key in {name, stem, f"/{stem.lstrip('0')}"}:
                files[key].append(path)
        return files

    def _matches(self, cell: str) -> list[str]:
        """A spreadsheet drops an id's leading zeros, so those count only if some file has them too."""
        folder, _, name = clean_name(cell).replace("\\", "/").rpartition("/")
        found = self._files.get(name) or (self._files.get(f"/{name.lstrip('0')}") if name.isdigit() else None)
        return [path for path in found or () if not folder or os.path.dirname(path).endswith(f"/{folder}")]

    def id_columns(self, columns: dict[str, list[Any]]) -> list[str]:
        """Those that name the most files, if that is most rows. Of equals, those named after images."""
        distinct = {
            name: {cell for cell in cells if isinstance(cell, str)} for name, cells in columns.items()
        }
        counts = {name: sum(bool(self._matches(cell)) for cell in cells) for name, cells in distinct.items()}
        best = [name for name in columns if len(columns[name]) / 2 < counts[name] == max(counts.values())]
        for words in ({"image", "img", "file", "filename", "photo"}, {"id"}):
            best = [name for name in best if words & set(name_words(name))] or best
        return best

    def locate(self, cells: Sequence[str], splits: Sequence[str]) -> list[str | None]:
        """Each id's file, or None. Where ids recur, each split's come from the one folder that fits best."""
        matches = [self._matches(cell) for cell in cells]
        roots = {}
        for split in set(splits):
            own = [found for found, other in zip(matches, splits, strict=True) if other == split]
            hints = {split} if len(set(splits)) > 1 else _hints(self._table.stem)
            roots[split] = self._root(own, hints) if any(len(found) > 1 for found in own) else self._folder
        return [
            next((path for path in found if path.startswith(os.path.join(roots[split], ""))), None)
            for found, split in zip(matches, splits, strict=True)
        ]

    def _root(self, matches: list[list[str]], hints: set[str]) -> str:
        covered: Counter[PurePath] = Counter()  # folder -> the ids that have exactly one file under it
        for found in matches:
            under = Counter(folder for path in found for folder in PurePath(path).parents)
            covered.update(folder for folder, count in under.items() if count == 1)

        def fit(folder: PurePath) -> tuple[int, bool, int]:
            words = _hints(os.path.relpath(folder, self._folder))
            return covered[folder], _NOT_THE_IMAGES.isdisjoint(words), len(words & hints)

        top = max(map(fit, covered), default=None)
        best = [folder for folder in covered if fit(folder) == top]
        best = [folder for folder in best if not any(other in folder.parents for other in best)]
        twice = next(found for found in matches if len(found) > 1)
        if len(best) != 1 or covered[best[0]] < sum(map(bool, matches)):
            places = a_few(os.path.relpath(path, self._folder) for path in twice)
            raise InputError(
                f"{self._table}: one id fits several files ({places}). Name the right folder as "
                "data.image_folder, or give whole paths."
            )
        return str(best[0])


def _hints(name: str) -> set[str]:
    return {SPLIT_NAMES.get(word, word) for word in name_words(name)}
