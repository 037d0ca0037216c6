"""`Sweep`: a named search space, its presets, and the report that answers its question."""

import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from mi_ray.config.base import absolute_path
from mi_ray.config.catalog import built_in_reports, built_in_sweeps
from mi_ray.config.claims import checked_claims
from mi_ray.config.resolve import validated
from mi_ray.errors import InputError, unknown
from mi_ray.planning.dropped import dropped_settings
from mi_ray.planning.space import Space
from mi_ray.planning.sweep_file import read_sweep_file
from mi_ray.planning.sweep_keys import Layer
from mi_ray.plugins import resolve
from mi_ray.running.driver import Run
from mi_ray.store.folder import ResultFolder
from mi_ray.store.manifest import Manifest
from mi_ray.trainables import TRAINABLES
from mi_ray.tune.launch import Launch

if TYPE_CHECKING:
    import pandas as pd

PRESETS = ("smoke", "laptop", "paper")
OWN_KEYS = ("name", "question", "extends", "trainable", "report", "presets", "claims")
logger = logging.getLogger("mi_ray")


def _layer(keys: Mapping[str, Any], valid: Sequence[str] = ()) -> Layer:
    for key in keys:
        if key not in Layer.model_fields:
            raise unknown("sweep key", key, [*valid, *Layer.model_fields])
    return validated(Layer, keys)


class Sweep:
    """A named space of trials. It takes the keys of a [sweep file](config.md#sweep).

    Args:
        name: Names the report, and the default folder.
        base: Settings of every trial, nested or dotted.
        grid: Key: its values. They may be Ray Tune's spaces, such as `grid_search` and `loguniform`.
        seeds: How many, or which.
        question: The report's heading.
        extends: A sweep, or a built-in one's name, whose keys these go on top of.
        trainable: `encoder` (the default), `estimator` or `bit_masking`.
        report: A built-in report's name.
        presets: Name: keys that go on top when that preset runs.
        claims: Name: `rule` and `margin`, in place of those that the report's built-in sweep declares.
        earlier_editions: For a sweep whose trials have changed, oldest first. Each maps a preset to the keys
            that turn the next edition into that one, so that its folders resume as they were.
        keys: The other sweep keys, such as `ablate`, `tune`, `decide`, `arms`, `control` and `search`.

    Example:
        >>> sweep = mi_ray.Sweep("rates", {"data.name": "digits"}, {"train.lr": [0.001, 0.01]}, seeds=3)
        >>> len(sweep.run(dry_run=True))
        6
    """

    def __init__(
        self,
        name: str = "sweep",
        base: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        seeds: int | Sequence[int] | None = None,
        *,
        question: str | None = None,
        extends: "str | Sweep | None" = None,
        trainable: str | None = None,
        report: str | None = None,
        presets: Mapping[str, Mapping[str, Any]] | None = None,
        claims: Mapping[str, Mapping[str, Any]] | None = None,
        earlier_editions: Sequence[Mapping[str, Mapping[str, Any]]] = (),
        **keys: Any,
    ) -> None:
        self.name = str(name)
        self.parent = extends if extends is None or isinstance(extends, Sweep) else Sweep.load(str(extends))
        self.question: str = str(question or (self.parent.question if self.parent else "")).strip()
        self.trainable: str = str(trainable or (self.parent.trainable if self.parent else "encoder"))
        self.report: str = str(report or (self.parent.report if self.parent else "general"))
        if self.trainable not in TRAINABLES:
            raise unknown("trainable", self.trainable, TRAINABLES)
        if self.report not in built_in_reports():
            raise unknown("report", self.report, built_in_reports())
        self.layer = _layer({"base": base, "grid": grid, "seeds": seeds, **keys}, OWN_KEYS)
        presets = presets or {}
        if not (isinstance(presets, Mapping) and all(isinstance(keys, Mapping) for keys in presets.values())):
            raise InputError("`presets` should map each preset's name to keys such as `base` and `grid`.")
        self.presets = {preset: _layer(layer) for preset, layer in presets.items()}
        self.claims = checked_claims(claims or {})
        if self.parent and self.parent.report == self.report:
            self.claims = self.parent.claims | self.claims
        self._earlier = [{preset: _layer(keys) for preset, keys in each.items()} for each in earlier_editions]
        self.edition: int = len(self._earlier) + (self.parent.edition if self.parent else 1)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Self:
        """A built-in sweep by name, or a YAML file."""
        if isinstance(source, str) and source in built_in_sweeps():
            return import_module(f"mi_ray.sweeps.{source}").sweep
        path = absolute_path(source)
        if not (path.suffix.lower() in (".yaml", ".yml") or (path.is_file() and path.suffix != ".py")):
            if path.suffix == ".py":
                raise InputError(
                    f"Run a Python sweep as `python {source}`; `mi-ray run` takes a name or YAML."
                )
            raise unknown("sweep", str(source), built_in_sweeps())
        keys = read_sweep_file(path)
        if "earlier_editions" in keys:
            raise InputError("`earlier_editions` is for sweeps written in Python. Remove it.")
        keys["name"] = keys.get("name") or path.stem
        if keys.get("extends") is not None and str(keys["extends"]) not in built_in_sweeps():
            raise unknown("sweep to extend", str(keys["extends"]), built_in_sweeps())
        return cls(**keys)

    @property
    def default_out(self) -> Path:
        return Path("results", re.sub(r"[^\w.-]+", "_", self.name).strip("._")[:100] or "sweep")

    def preset_names(self) -> set[str]:
        return {"laptop", *self.presets, *(self.parent.preset_names() if self.parent else ())}

    def space(self, preset: str = "laptop", edition: int | None = None) -> Space:
        space = self.parent.space(preset, edition) if self.parent else Space()
        space = space.under(self.layer, above_arms=True)
        undone = self._earlier[::-1][: max(self.edition - (edition or self.edition), 0)]
        for layers in (self.presets, *undone):
            space = space.under(layers[preset]) if preset in layers else space
        return space

    def _manifest(self, preset: str | None, out: str | os.PathLike[str]) -> Manifest:
        """A folder stays with the edition of the sweep that made it."""
        declared = Sweep.load(self.report).claims if self.report in built_in_sweeps() else {}
        for name in self.claims.keys() - declared.keys():
            raise unknown(f"claim of the report {self.report}", name, declared)
        manifest = Manifest(self.name, self.question, self.trainable, self.report, preset)
        manifest.claims, manifest.edition = declared | self.claims, self.edition
        with suppress(InputError):  # a new folder has no manifest
            if (earlier := ResultFolder(out).manifest()).name != self.name:
                return manifest
            if manifest.claims | earlier.claims != manifest.claims:  # a claim that is new changes no rule
                logger.warning(
                    "This folder ran under other `claims`. A rule chosen after the results tests nothing."
                )
            if earlier.edition < self.edition:
                manifest.edition = earlier.edition
                logger.warning(
                    f"An earlier edition of {self.name} made this folder, so it resumes with those trials. For "
                    "today's data and baselines, choose a new folder with --out."
                )
        return manifest

    def prepare(
        self,
        out: str | os.PathLike[str] | None,
        preset: str,
        changes: Mapping[str, Any],
        launch: Launch,
        retry_failed: bool = False,
        rerun: Sequence[str] = (),
    ) -> Run:
        """Checks every trial and the folder. `changes` are sweep keys that go on top of all else."""
        if preset not in self.preset_names():
            if preset not in PRESETS or self.presets:
                raise unknown("preset", preset, sorted(self.preset_names()))
            logger.warning(f"{self.name} has no presets, so it runs as it is written.")
        out = out or self.default_out
        manifest = self._manifest(preset if len(self.preset_names()) > 1 else None, out)
        on_top = _layer(changes)
        space = self.space(preset, manifest.edition).under(on_top, above_arms=True)
        run = Run(manifest, space, out, launch, retry_failed, rerun)
        for warning in dropped_settings(run.space, run.planner, on_top, self._built_in_spaces()):
            logger.warning(warning)
        return run

    def _built_in_spaces(self) -> list[Space]:
        """Of the built-in sweep that this is or extends, or whose folder's sweep.yaml it was read from."""
        names = [name for name in (self.name, self.report) if name in built_in_sweeps()]
        own = [
            sweep.space(preset, edition)
            for sweep in map(Sweep.load, dict.fromkeys(names))
            for preset in sweep.preset_names()
            for edition in range(1, sweep.edition + 1)
        ]
        return own + (self.parent._built_in_spaces() if self.parent else [])

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        preset: Literal["smoke", "laptop", "paper"] | str = "laptop",
        set: Mapping[str, Any] | None = None,
        grid: Mapping[str, Any] | None = None,
        seeds: int | None = None,
        dry_run: bool = False,
        retry_failed: bool = False,
        rerun: str | Sequence[str] = (),
        address: str | None = None,
        cpus_per_trial: float | None = None,
        gpus_per_trial: float | None = None,
        dashboard: bool = True,
        ray: bool = True,
        callbacks: Sequence[Any] = (),
        time_limit: float | str | None = None,
        wait_for_nodes: float | str | None = None,
    ) -> "pd.DataFrame":
        """Runs what the folder lacks, and writes the report.

        Args:
            out: A folder or an `s3://` address. By default, `results/NAME`.
            preset: Which preset to run.
            set: Settings that go on top of all else.
            grid: Axes that go on top of all else.
            seeds: How many.
            dry_run: Only check and list the trials.
            retry_failed: Also run the trials that failed.
            rerun: Stored trials to train and measure again: ids or their starts, arms, `KEY=VALUE`, or `all`.
            address: A Ray cluster's.
            cpus_per_trial: 1 by default.
            gpus_per_trial: A share of a GPU. By default, chosen to fit.
            dashboard: Start Ray's dashboard.
            ray: If false, trials run one by one in this process, where a debugger can follow.
            callbacks: Ray Tune's, such as its MLflow logger.
            time_limit: A trial that takes longer fails. Seconds, or text such as `30m`.
            wait_for_nodes: How long a cluster may lack a node that fits. 30 minutes by default.

        Returns:
            `results.csv` as a table. Failed trials are rows with the status `failed`.
        """
        launch = Launch(
            address, cpus_per_trial, gpus_per_trial, dashboard, ray, callbacks, time_limit, wait_for_nodes
        )
        changes, again = (
            {"base": set, "grid": grid, "seeds": seeds},
            [rerun] if isinstance(rerun, str) else list(rerun),
        )
        run = self.prepare(out, preset, changes, launch, retry_failed, again)
        if dry_run:
            from mi_ray.analysis.study import tidy_table

            return tidy_table(run.states())
        return run.execute().table

    def main(self) -> None:
        """Runs this sweep with the options of `mi-ray run`, read from the command line."""
        # By name: the command line sits above this module, and imports it.
        resolve("mi_ray.cli.main:main")(["run", self.name, *sys.argv[1:]], sweep=self)
