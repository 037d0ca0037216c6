"""Time limits. A trial's is kept by another process, since a trial that hangs in native code hears nothing."""

import faulthandler
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mi_ray.errors import InputError
from mi_ray.planning.plan import Job
from mi_ray.plugins.plugin import is_users_file
from mi_ray.store.records import Record
from mi_ray.store.storage import LocalStorage, Storage

NODE_WAIT_SECONDS = 1800.0  # a rented GPU node may spend half of this on its image and packages
START_SECONDS = 600  # for a new worker's imports, which are not the trial's time
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_LONGEST = 365 * 86400
_FRAME = re.compile(r'File "(.+)", line (\d+) in (\S+)')


def seconds_in(duration: float | str, option: str) -> float:
    """Of `90`, `90s`, `30m`, `1.5h` or `2d`."""
    number, unit = re.findall(r"(?s)^(.*?)\s*([a-z]*)$", str(duration).strip().lower())[0]
    try:
        seconds = float(number) * _UNITS[unit]
    except (ValueError, KeyError):
        seconds = math.nan
    if not 0 < seconds <= _LONGEST:
        raise InputError(
            f"{option} {duration}: give a time above 0 and up to a year, such as 90s, 30m or 2h."
        )
    return seconds


def in_words(seconds: float) -> str:
    size, unit = next(
        (pair for pair in ((3600, "h"), (60, "min")) if seconds and not seconds % pair[0]), (1, "s")
    )
    return f"{seconds / size:g} {unit}"


def _stacks_file(job: Job) -> str:
    return f"checkpoints/{job.id}-stacks.txt"


@contextmanager
def noting_where_it_hangs(job: Job, storage: Storage, limit: float | None) -> Iterator[None]:
    """Shortly before the limit, a native thread writes down where the trial is. It needs a plain file."""
    with ExitStack() as stack:
        if limit and isinstance(storage, LocalStorage):
            with suppress(OSError):  # a full disk is reported by the trial that meets it
                storage.write(_stacks_file(job), b"")
                stack.callback(storage.delete, _stacks_file(job))
                file = stack.enter_context((storage.root / _stacks_file(job)).open("w"))
                faulthandler.dump_traceback_later(max(limit - 2, 0.8 * limit), file=file)
                stack.callback(faulthandler.cancel_dump_traceback_later)
        yield


def overdue_record(job: Job, storage: Storage, limit: float) -> Record:
    stacks = ""
    with suppress(OSError):
        stacks = (storage.read(_stacks_file(job)) or b"").decode(errors="replace")
        storage.delete(_stacks_file(job))
    trial = next((thread for thread in stacks.split("\n\n") if " in execute\n" in thread), "")
    frames = _FRAME.findall(trial.rpartition(" in execute\n")[0])  # the innermost first
    place = ""
    for file, line, function in [*filter(lambda frame: is_users_file(frame[0]), frames), *frames][:1]:
        place = f", at {Path(file).name}, line {line}, in {function}"
    record = Record(job.id, "failed", job.entry.config, job.entry.versions, job.fingerprints, seconds=limit)
    record.error = (
        f"It reached the time limit of {in_words(limit)}{place}. If it is only slow, raise --time-limit and "
        "add --retry-failed."
    )
    record.traceback = trial or None
    return record
