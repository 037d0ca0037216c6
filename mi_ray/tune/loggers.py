"""Users' logger callbacks, called on a thread of their own: every trial waits while the driver is in one."""

import re
import sys
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any

from ray import tune
from ray.tune.result import AUTO_RESULT_KEYS

from mi_ray.tune.watchers import DriverCallback

ERRORS_IN_A_ROW = 5  # then the logger is left out, since a dead server takes minutes to fail each call
PATIENCE_SECONDS = 5.0
_NO_METRICS = {*AUTO_RESULT_KEYS, "done", "config", "trial_id", "experiment_tag", "checkpoint_dir_name"}
_NO_METRICS |= {"should_checkpoint", "status", "error", "stage", "progress", "card_gib"}


def _is_mlflow(logger: Any) -> bool:
    module = sys.modules.get("ray.air.integrations.mlflow")
    return module is not None and isinstance(logger, module.MLflowLoggerCallback)


def for_mlflow(result: dict[str, Any]) -> dict[str, Any]:
    """Tune's logger makes a request for every number in a result, the config's too. Empty if none is a measure."""
    measures = {
        re.sub(r"[^\w.\- /]", "_", name): value for name, value in result.items() if name not in _NO_METRICS
    }
    step = "timesteps_total" if result.get("timesteps_total") else "training_iteration"
    return measures | {step: result[step]} if measures else {}


class BackgroundLogger(DriverCallback):
    """A trial's own failure never reaches Tune, so this tells the logger of it too."""

    def __init__(self, logger: Any, failed: Container[str], say: Callable[[str], None]) -> None:
        self._logger, self._failed, self._say, self._name = logger, failed, say, type(logger).__name__
        self._calls: SimpleQueue[tuple[str, dict[str, Any]] | None] = SimpleQueue()
        self._open: dict[Any, dict[str, Any]] = {}  # trial -> the arguments with which it started
        self._errors, self._has_warned, self._only_ends = 0, False, False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        never_started = set()
        for hook, arguments in iter(self._calls.get, None):
            is_skipped = self._only_ends and hook == "on_trial_result"
            if is_skipped or self._errors >= ERRORS_IN_A_ROW or arguments.get("trial") in never_started:
                continue
            try:
                getattr(self._logger, hook)(**arguments)
                self._errors = 0
            except Exception as error:  # the result folder is whole without it
                never_started |= {arguments["trial"]} if hook == "on_trial_start" else set()
                self._errors += 1
                if self._errors == ERRORS_IN_A_ROW:
                    self._say(f"Warning: {self._name} keeps failing, so the sweep goes on without it.")
                elif not self._has_warned:
                    self._has_warned = True
                    self._say(f"Warning: {self._name} failed, so its log is incomplete: {error!r}")

    def _send(self, hook: str, arguments: dict[str, Any]) -> None:
        if getattr(type(self._logger), hook) is not getattr(tune.Callback, hook):
            self._calls.put((hook, arguments))

    def setup(self, *arguments: Any, **info: Any) -> None:
        self._logger.setup(
            *arguments, **info
        )  # at once: a wrong address should stop the sweep before it starts

    def on_step_begin(self, **info: Any) -> None:
        self._send("on_step_begin", info)

    def on_step_end(self, **info: Any) -> None:
        self._send("on_step_end", info)

    def on_trial_start(self, **info: Any) -> None:
        self._open[info["trial"]] = info
        self._send("on_trial_start", info)

    def on_trial_recover(self, **info: Any) -> None:
        self._send("on_trial_recover", info)

    def on_trial_result(self, result: dict[str, Any], **info: Any) -> None:
        if result := for_mlflow(result) if _is_mlflow(self._logger) else dict(result):
            self._send("on_trial_result", info | {"result": result})

    def on_trial_complete(self, **info: Any) -> None:
        if self._open.pop(info["trial"], None):
            self._send(
                "on_trial_error" if info["trial"].trial_id in self._failed else "on_trial_complete", info
            )

    on_trial_error = on_trial_complete  # a worker may also die just after its trial was stored

    def on_experiment_end(self, **info: Any) -> None:
        self._end_open_trials()
        self._send("on_experiment_end", info)

    def _end_open_trials(self) -> None:
        while self._open:
            self._send("on_trial_error", self._open.popitem()[1])

    def __enter__(self) -> "BackgroundLogger":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self._only_ends = kind is KeyboardInterrupt
        self._end_open_trials()
        self._calls.put(None)
        self._thread.join(PATIENCE_SECONDS)
        if self._thread.is_alive() and not self._only_ends:
            self._say(f"Waiting for {self._name}, which has {self._calls.qsize()} messages left to send.")
            self._thread.join()


@contextmanager
def in_background(
    callbacks: Sequence[Any], failed: Container[str], say: Callable[[str], None]
) -> Iterator[list[Any]]:
    """Other callbacks may steer the sweep, so they stay as they are."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(BackgroundLogger(each, failed, say))
            if isinstance(each, tune.logger.LoggerCallback)
            else each
            for each in callbacks
        ]
