"""Where released modules and names have gone. Each keeps resolving, with a `DeprecationWarning`."""

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# Paths are within `mi_ray`. Released module -> the module that has its names now.
MODULES = {
    "analysis.stats.sources": "analysis.stats.given_tables",
    "catalog": "config.catalog",
    "comparison": "evaluation.comparison",
    "data.cache": "data.cache.building",
    "data.entry": "data.cache.entry",
    "data.known_mi": "known_mi",
    "data.known_mi.same_class": "known_mi.exemplars",
    "data.sources": "data.opening",
    "driver": "running.driver",
    "evaluation": "evaluation.one_encoder",
    "execution": "tune.execution",
    "foreign_results": "running.foreign_results",
    "measuring": "metrics.measuring",
    "metrics.logistic": "mi.labels.logistic",
    "mi.accuracy": "known_mi.accuracy",
    "mi.auto.side": "mi.auto.variable",
    "mi.auto.sources": "mi.auto.two_state",
    "mi.same_class": "metrics.same_class",
    "mi.staircase": "known_mi.staircase",
    "models.candidate": "evaluation.given_encoders",
    "models.export": "evaluation.loading",
    "models.flows": "known_mi.flows",
    "models.trials": "evaluation.stored_trials",
    "tables.margins": "tables.non_data_rows",
    "training.shelf": "training.stored_encoders",
    "training.source_classifier": "known_mi.source_classifier",
    **{
        f"data.known_mi.{name}": f"known_mi.{name}"
        for name in ("bert", "build", "channel", "gaussian", "mapped", "mosaic", "pairs", "text")
    },
    **{
        f"data.{name}": f"data.readers.{name}"
        for name in (
            *("assembly", "cifar", "decoding", "folders", "idx", "imagenet100", "labels", "npz"),
            *("own_images", "path_table", "pixels", "public", "torch_dataset"),
        )
    },
}
# Released `module:name` -> today's, for a name that was renamed or left its module.
NAMES = {
    "analysis.findings:ACCURACY_MARGIN": "config.claims:ACCURACY_MARGIN",
    "analysis.findings:BITS_MARGIN": "config.claims:BITS_MARGIN",
    "analysis.metric_claim:TAU_MARGIN": "config.claims:TAU_MARGIN",
    "analysis.page:Section": "analysis.page:PageSection",
    "analysis.reports.estimators:CLASSIC_BOUNDS": "analysis.reports._estimator_claims:CLASSIC_BOUNDS",
    "analysis.reports.estimators:LARGE_BITS": "analysis.reports._estimator_claims:LARGE_BITS",
    "analysis.stats.intervals:Interval": "analysis.stats.intervals:CoefficientInterval",
    "analysis.stats.sources:Section": "analysis.stats.given_tables:RankedTable",
    "analysis.stats.verdict:Verdict": "analysis.stats.verdict:RankingVerdict",
    "cli.results:Folder": "cli.results:FolderArgument",
    "data.assembly:SPLIT_NAMES": "data.imageset:SPLIT_NAMES",
    "data.decoding:Outcome": "data.readers.decoding:Decoded",
    "data.known_mi.pairs:Pairs": "known_mi.pairs:PairSource",
    "data.known_mi.same_class:SameClassPairs": "known_mi.exemplars:ExemplarPairs",
    "data.labels:label_names": "data.readers.label_arrays:label_names",
    "measuring:PIXELS_PER_BATCH": "metrics.extraction:PIXELS_PER_BATCH",
    "measuring:Progress": "metrics.extraction:OnProgress",
    "measuring:VIEW_BATCH": "metrics.extraction:VIEW_BATCH",
    "measuring:frozen": "metrics.extraction:frozen",
    "metrics.features:CHUNK": "mi.labels.logistic:CHUNK",
    "metrics.features:wilson": "intervals:wilson",
    "mi.auto.critic:Critic": "mi.auto.critic:RatioCritic",
    "mi.auto.fold:Inputs": "mi.auto.fold:FeatureChoice",
    "mi.auto.search:Recipe": "mi.auto.proposals:CriticFitter",
    "mi.auto.side:Side": "mi.auto.variable:Variable",
    "mi.auto.sources:sources_critic": "mi.auto.two_state:two_state_critic",
    "mi.same_class:DOUBT": "mi.labels.pooling:MOST_DOUBT",
    "mi.bounds:Objective": "mi.bounds:BoundObjective",
    "mi.prepare:Pairs": "mi.prepare:PreparedPairs",
    "mi.registered:SATURATED_BITS": "mi.ceilings:SATURATED_BITS",
    "mi.registered:is_saturated": "mi.ceilings:is_saturated",
    "mi.staircase:Climber": "known_mi.staircase:StaircaseCritic",
    "mi.staircase:climb": "known_mi.staircase:run_staircase",
    "models.candidate:Candidate": "evaluation.given_encoders:GivenEncoder",
    "models.candidate:candidate_for": "evaluation.given_encoders:given_encoder",
    "models.checkpoint_keys:Checkpoint": "models.checkpoint_keys:CheckpointTensors",
    "models.export:encoder_to_bytes": "training.stored_encoders:encoder_to_bytes",
    "training.losses:BYOL": "training.losses:BYOLObjective",
    "training.losses:VICReg": "training.losses:VICRegObjective",
    "training.losses:cosine_logits": "methods.simclr:cosine_logits",
    "training.optimizers:warm_cosine": "training.schedule:warm_cosine",
    "tables.stored:workbook_rows": "tables.workbook:workbook_rows",
    "tables.margins:without_margins": "tables.non_data_rows:data_rows",
    "training.shelf:EncoderShelf": "training.stored_encoders:EncoderStore",
    "tune.resources:ASSUMED_CARD_GIB": "tune.resources:ASSUMED_GPU_GIB",
    "tune.resources:CHECK_SECONDS": "tune.reach:CHECK_SECONDS",
    "tune.resources:inspect_nodes": "tune.reach:inspect_nodes",
    "tune.resources:card_gib": "tune.resources:gpu_memory_gib",
    "tune.resources:choose_request": "tune.resources:trial_request",
    "tune.resources:choose_share": "tune.resources:gpu_share",
}
# For a function in NAMES: today's argument -> its released name.
ARGUMENTS = {
    "tune.resources:choose_request": {"gpu_gib": "card"},
    "tune.resources:choose_share": {
        "gpu_gib": "card",
        "cpus_per_gpu": "cpus_per_card",
        "trials_per_gpu": "trials_per_card",
    },
}


def _warn(old: str, new: str) -> None:
    warnings.warn(f"mi_ray.{old} is now mi_ray.{new}.".replace(":", "."), DeprecationWarning, stacklevel=3)


def _with_released_arguments(function: Callable[..., Any], released: dict[str, str]) -> Callable[..., Any]:
    today = {old: new for new, old in released.items()}

    def call(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **{today.get(name, name): value for name, value in named.items()})

    parameters = inspect.signature(function).parameters.items()
    renamed = [parameter.replace(name=released.get(name, name)) for name, parameter in parameters]
    call.__signature__ = inspect.Signature(renamed)  # type: ignore[attr-defined]
    return call


def _lost_names(path: str) -> dict[str, str]:
    """Name -> its key in NAMES, for the names that programs look for in today's module `path`."""
    released = {key: key.split(":") for key in NAMES}
    return {name: key for key, (module, name) in released.items() if path in (module, MODULES.get(module))}


def _add_lost_names(module: ModuleType, path: str) -> None:
    own, lost = vars(module).get("__getattr__"), _lost_names(path)

    def find(name: str) -> Any:
        if own is not None and name in module.__all__:
            return own(name)
        if key := lost.get(name):
            _warn(key, NAMES[key])
            home, _, new_name = NAMES[key].partition(":")
            found = getattr(import_module(f"mi_ray.{home}"), new_name)
            return _with_released_arguments(found, ARGUMENTS[key]) if key in ARGUMENTS else found
        # A module that became a package. The name of one of its files is no lost name.
        if path in MODULES and name[0] != "_" and not PathFinder.find_spec(name, module.__path__):
            found = getattr(import_module(f"mi_ray.{MODULES[path]}"), name)
            _warn(f"{path}:{name}", f"{MODULES[path]}:{name}")
            return found
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


class Forwarder:
    """An import hook. It makes an old path an alias, and lets a module answer for the names that it lost."""

    def find_spec(self, name: str, folders: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        package, _, path = name.partition(".")
        if package != "mi_ray" or not (path in MODULES or _lost_names(path)):
            return None
        spec: Any = PathFinder.find_spec(name, folders)
        if path in MODULES and (spec is None or not spec.origin or not spec.origin.endswith("__init__.py")):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        run = spec.loader.exec_module

        def run_and_add(module: ModuleType) -> None:
            run(module)
            _add_lost_names(module, path)

        spec.loader.exec_module = run_and_add
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.partition(".")[2]
        _warn(path, MODULES[path])
        sys.modules[module.__name__] = import_module(f"mi_ray.{MODULES[path]}")
