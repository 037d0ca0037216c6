"""A small archive of a result folder: enough to rebuild the report or rerun the sweep."""

import io
import zipfile
from collections.abc import Mapping

from mi_ray.store.folder import MANIFEST, SEARCHED, ResultFolder

TOP_FILES = (MANIFEST, SEARCHED, "sweep.yaml", "best.yaml", "results.csv")


def archive(folder: ResultFolder, fresh: Mapping[str, bytes] | None = None) -> bytes:
    """A zip of the latest run's configs, records and plug-in code. No weights and no data set.

    `fresh` holds files to take in place of the stored ones.
    """
    names = [*TOP_FILES, *(f"trials/{entry.id}.json" for entry in folder.manifest().all_trials)]
    names += [f"samples/{name}" for name in folder.storage.list("samples")]
    names += (folder.storage.read("plugins.txt") or b"").decode().splitlines()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name in dict.fromkeys(names):
            if (
                ".." not in name
                and not name.startswith("/")
                and (stored := (fresh or {}).get(name) or folder.storage.read(name)) is not None
            ):
                bundle.writestr(name, stored)
    return content.getvalue()
