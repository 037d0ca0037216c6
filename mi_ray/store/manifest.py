"""`study.json`: which trials the folder's latest run asked for."""

from dataclasses import dataclass, field, fields
from typing import Any

from mi_ray.plugins import is_plugin

FORMAT = 1
BASE_ARM = "base"  # of an ablation
_LISTS = ("trials", "tuning_trials")


@dataclass
class Entry:
    id: str
    setting: str  # shared by the seeds of one setting
    config: dict[str, Any]  # every key, dotted
    arm: str | None = None
    axes: dict[str, Any] = field(default_factory=dict)  # swept key -> its value, as tables show it
    control: bool = False
    control_id: str | None = None  # the baseline that this one is compared with
    versions: dict[str, int] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)  # config section -> fingerprint
    searched: dict[str, Any] | None = None  # the search's own choice for each axis

    @property
    def baseline(self) -> str | None:
        """What a control is: its weights may be random, loaded, a plug-in's own, or none at all."""
        name = str(self.config.get("encoder.name"))
        if not self.control or name == "pixels":
            return name if self.control else None
        if self.config.get("encoder.weights"):
            return "pretrained"
        return "initial" if is_plugin(name) else "pretrained" if set(name) & set("/.") else "untrained"

    @property
    def label(self) -> str:
        parts = [name] if (name := self.baseline or self.arm) else []
        shown = {
            key: f"{value:.4g}" if isinstance(value, float) else value for key, value in self.axes.items()
        }
        # An axis over a whole section shows as train.loss=byol, not train=loss=byol.
        parts += [
            f"{key}{'.' if '=' in str(value).partition(' ')[0] else '='}{value}"
            for key, value in shown.items()
        ]
        return " ".join([*parts, f"seed={self.config.get('seed', 0)}"])


@dataclass
class Manifest:
    name: str
    question: str = ""
    trainable: str = "encoder"
    report: str = "general"
    preset: str | None = None
    search: dict[str, Any] | None = None
    data: dict[str, dict[str, Any]] = field(default_factory=dict)  # fingerprint -> source, sizes, notes
    trials: list[Entry] = field(default_factory=list)
    decide: dict[str, Any] | None = None  # the rule by which seeds are added; `decide.*` in results.csv
    tuning: dict[str, Any] | None = None  # what `tune` goes by, and what it chose for each setting
    tuning_trials: list[Entry] = field(default_factory=list)  # on seeds of their own, and in no comparison
    claims: dict[str, dict[str, Any]] = field(default_factory=dict)  # name -> its rule and margin
    edition: int = 1  # of a built-in sweep whose trials have changed since its release

    @property
    def all_trials(self) -> list[Entry]:
        return [*self.tuning_trials, *self.trials]

    def to_json(self) -> dict[str, Any]:
        """Settings that all trials have in common are written once."""
        every = self.all_trials
        common = dict(every[0].config) if every else {}
        for trial in every:
            common = {key: value for key, value in common.items() if trial.config.get(key, ...) == value}

        def own(trial: Entry) -> dict[str, Any]:
            config = {key: value for key, value in trial.config.items() if key not in common}
            return vars(trial) | {"config": config}

        keys = list(dict.fromkeys(key for trial in every for key in trial.config))
        lists = {name: [own(trial) for trial in getattr(self, name)] for name in _LISTS}
        return {"format": FORMAT, **vars(self), "keys": keys, "config": common, **lists}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        def whole(trial: dict[str, Any]) -> Entry:
            config = stored["config"] | trial["config"]
            trial = trial | {"config": {key: config[key] for key in stored["keys"] if key in config}}
            return Entry(**trial)

        # An older folder lacks these.
        stored = {"decide": None, "tuning": None, "tuning_trials": [], "claims": {}, "edition": 1} | stored
        stored |= {name: [whole(trial) for trial in stored[name]] for name in _LISTS}
        return cls(**{each.name: stored[each.name] for each in fields(cls)})
