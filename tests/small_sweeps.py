"""Tiny sweeps, and ways to run them as real processes."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import yaml

TINY = {
    "data": {"n_train": 128, "n_val": 64, "n_test": 64, "size": 16},
    "encoder.name": "small_cnn_narrow",
    "train.epochs": 1,
    "train.batch_size": 16,
    "critic": {"batch_size": 16, "steps": 5},
    "measure": {"only": ["probe", "uniformity"], "tasks": "color", "view_images": 16, "views": 2},
}
NUMBERS = ["accuracy", "uniformity", "train_loss"]

# Each step leaves a mark, and waits while the file `hold` exists, so that a test decides when trials end.
PACED = """
import os, time
from pathlib import Path

def paced(images):
    folder = Path(os.environ.get("PACE_FOLDER", "/nonexistent"))
    if folder.exists():
        with open(folder / "steps", "a") as marks:
            marks.write(f"{os.getpid()}\\n")
        limit = folder / "hold"
        while limit.exists() and len((folder / "steps").read_text().split()) > int(limit.read_text() or 0):
            time.sleep(0.05)
    return images
"""


def write_sweep(folder, base=None, name="tiny", **keys):
    path = Path(folder) / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"name": name, "base": TINY | (base or {}), **keys}, sort_keys=False))
    return path


def results(folder):
    return pd.read_csv(Path(folder) / "results.csv", dtype={"trial_id": str})


def numbers(table):
    return table.set_index("trial_id")[NUMBERS].sort_index()


def records(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("trials/*.json")}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.1)
    return value


class Command:
    """`mi-ray ARGS` in a process group of its own. Every process that it starts carries its mark."""

    def __init__(self, folder, *arguments, env=None):
        self.mark = uuid.uuid4().hex
        self._log = Path(folder) / f"{self.mark}.log"
        self._seen = set()
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "mi_ray", *map(str, arguments)],
                cwd=folder,
                env=os.environ | {"MI_RAY_TEST_MARK": self.mark} | (env or {}),
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self.output
            return condition()

        wait_for(met)
        self.family()

    def family(self):
        """Its living processes, orphans too. Ray's titles overwrite some marks, so descendants count as well."""
        with suppress(psutil.Error):
            self._seen |= set(psutil.Process(self.process.pid).children(recursive=True))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("MI_RAY_TEST_MARK") == self.mark:
                    self._seen.add(process)
        alive = []
        for process in self._seen:
            with suppress(psutil.Error):
                alive += (
                    [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
                )
        return alive

    def finish(self):
        return self.process.wait(timeout=400)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
