"""One run at a time in a folder. The lease also tells readers which trials are running."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
from filelock import FileLock, Timeout

from mi_ray.errors import InputError
from mi_ray.store.storage import LocalStorage, Storage

LOCK, LEASE = ".lock", ".running.json"
RENEW_SECONDS = 2
EXPIRES_SECONDS = 45  # for a run on another host, whose process cannot be looked up


def _live_lease(storage: Storage) -> dict[str, Any] | None:
    try:
        lease = json.loads(storage.read(LEASE) or b"")
        if lease["location"] != storage.location:  # the folder is a copy
            return None
        if lease["host"] != socket.gethostname():
            return dict(lease) if time.time() - lease["renewed"] < EXPIRES_SECONDS else None
        process = psutil.Process(lease["pid"])
        is_same = (
            abs(process.create_time() - lease["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
        )
        return dict(lease) if is_same else None
    except (ValueError, KeyError, TypeError, psutil.Error):
        return None


def running_trials(storage: Storage) -> dict[str, str]:
    """Trial id -> its stage and progress."""
    return dict((_live_lease(storage) or {}).get("running", {}))


@contextmanager
def held(storage: Storage, running: Callable[[], dict[str, str]]) -> Iterator[Callable[[], None]]:
    """Gives a function that tells readers at once what is running."""

    def refuse() -> InputError:
        lease = _live_lease(storage)
        who = f" (process {lease['pid']} on {lease['host']})" if lease else ""
        return InputError(
            f"Another run{who} is writing to {storage.location}. Wait for it, or use another --out."
        )

    me, released, in_order = psutil.Process(), threading.Event(), threading.Lock()
    holder = {
        "host": socket.gethostname(),
        "pid": me.pid,
        "started": me.create_time(),
        "location": storage.location,
    }

    def renew() -> None:
        with in_order:
            storage.write(LEASE, json.dumps(holder | {"renewed": time.time(), "running": running()}).encode())

    def keep_renewing() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):  # a full disk is reported by the trial that meets it
                renew()

    with ExitStack() as stack:
        try:
            if isinstance(storage, LocalStorage):
                # The system drops this lock when its process dies. Some network file systems have none.
                storage.root.mkdir(parents=True, exist_ok=True)
                with suppress(NotImplementedError):
                    stack.enter_context(FileLock(storage.root / LOCK, timeout=0))
            if _live_lease(storage):
                raise refuse()
            renew()
        except Timeout:
            raise refuse() from None
        except OSError as error:
            raise InputError(f"Cannot write to {storage.location}: {error}. Choose another --out.") from None
        thread = threading.Thread(target=keep_renewing, daemon=True)
        thread.start()
        try:
            yield renew
        finally:
            released.set()
            thread.join()
            with suppress(OSError):
                storage.delete(LEASE)
