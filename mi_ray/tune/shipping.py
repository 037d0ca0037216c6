"""Gets a job's files and plug-ins onto the node that runs it, once per node."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from mi_ray.config.base import TrialConfig
from mi_ray.config.resolve import rewrite
from mi_ray.data.cache.building import LostCacheError, cache_root
from mi_ray.data.cache.entry import is_entry
from mi_ray.data.cache.use import InUse
from mi_ray.planning.inputs import short_hash, stamps
from mi_ray.planning.plan import Job
from mi_ray.plugins import Plugin
from mi_ray.store.storage import LocalStorage

CHUNK = 2**25
Stamps = dict[str, tuple[int, int]]
_in_use: list[InUse] = []  # the copies in this node's cache that this process's latest trial reads


def _lost(path: object) -> Exception:
    return LostCacheError(f"The cache has lost {path}. Run the sweep again.")


def _changed(path: Path) -> Exception:
    if is_entry(path) or is_entry(path.parent):
        return _lost(path)
    return OSError(f"{path} has changed since the sweep began. Run the sweep again to use it as it is now.")


class Depot:
    """On the driver's node, as a Ray actor: serves the sweep's input files in pieces."""

    def read(self, path: Path, stamp: tuple[int, int], start: int) -> bytes:
        if stamps(path).get(path.name) != stamp:
            raise _changed(path)
        with path.open("rb") as file:
            file.seek(start)
            return file.read(CHUNK)


@dataclass(frozen=True)
class Localiser:
    """Maps a job to its config, with paths and plug-ins that are right on this node."""

    driver_cache: Path
    fetch: Callable[[Path, tuple[int, int], int], bytes] | None = None  # None when there is only one node

    def __call__(self, job: Job) -> TrialConfig:
        def here(part: Path | Plugin) -> Path | Plugin:
            try:
                if isinstance(part, Path):
                    return self._path(part, job.stamps[part])
                return _plugin(part, *job.plugins[part])
            except FileNotFoundError as error:  # the cache is being deleted
                raise _lost(error.filename or part) from error

        _in_use.clear()
        return rewrite(job.config, (Path, Plugin), here)

    def fetch_files(self, job: Job) -> None:
        """Ahead of a trial whose time is limited."""
        for path, expected in job.stamps.items():
            with suppress(Exception):  # the trial meets it again, and reports it
                self._path(path, expected)

    def _path(self, path: Path, expected: Stamps) -> Path:
        # A node with a cache of its own keeps images there, rather than map them over the network.
        wants_copy = (
            self.fetch is not None and self.driver_cache in path.parents and cache_root() != self.driver_cache
        )
        if not wants_copy and stamps(path) == expected:
            return path
        if self.fetch is None:
            raise _changed(path)
        folder = cache_root() / "received" / short_hash([path, expected])
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            sizes = {name: size for name, (size, _) in stamps(folder / path.name).items()}
            if sizes != {name: size for name, (size, _) in expected.items()}:
                shutil.rmtree(folder, ignore_errors=True)
                for name, stamp in expected.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as file:
                        for start in range(0, stamp[0], CHUNK):
                            file.write(self.fetch(path.parent / name, stamp, start))
            _in_use.append(InUse(folder))
        return folder / path.name


def _plugin(plugin: Plugin, digest: str, files: dict[str, bytes]) -> Plugin:
    """The code as it was when the sweep began: in place if it is still there, else from the job's copy."""
    if not files:
        return plugin
    if plugin.digest() == digest:
        return plugin.pinned()
    storage = LocalStorage(cache_root() / "plugins" / digest)
    for name, content in files.items():
        if storage.read(name) != content:
            storage.write(name, content)
    _in_use.append(InUse(storage.root))
    return Plugin.located(plugin, storage.root).pinned()
