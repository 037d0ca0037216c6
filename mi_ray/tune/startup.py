"""Starts a Ray that listens on loopback only and calls nowhere, or joins one that is running."""

import logging
import os
import secrets
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mi_ray
from mi_ray.errors import InputError
from mi_ray.tune import watchdog

OBJECT_STORE_BYTES = 2**28  # only small messages pass through it
ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
# Ray cannot take a new token once a process has used one.
_TOKEN = secrets.token_hex(16)


@dataclass(frozen=True)
class Connection:
    embedded: bool
    scratch: Path
    dashboard: str | None = None
    token: str | None = None


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # Ray adds about 71 bytes to this path, and a socket's path may have 107.
    folder = tempfile.mkdtemp(prefix="mi-ray-", dir=None if len(tempfile.gettempdir()) <= 16 else "/tmp")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def loopback_only() -> Iterator[str]:
    """Within this, Ray binds to and connects on loopback, behind the token that is yielded."""
    token, switch = os.environ.get("RAY_AUTH_TOKEN") or _TOKEN, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    usual = os.environ.get(switch, "1" if sys.platform == "linux" else "0").lower() in ("1", "true")
    with environment(ALWAYS | {switch: "0", "RAY_AUTH_TOKEN": token}):
        from ray._private import ray_constants

        # Ray reads the switch at import, which comes first for a user who has written tune.grid_search.
        ray_constants.ENABLE_RAY_CLUSTER = False
        try:
            yield token
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = usual


@contextmanager
def no_cloud_lookup(scratch: Path) -> Iterator[None]:
    """Ray's dashboard process asks cloud metadata addresses, unless its home holds a cluster config."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    with environment({"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}):
        yield


@contextmanager
def watched(scratch: Path) -> Iterator[None]:
    """Processes started within this, while the mark is set, end when it does, or when this process dies."""
    command = [sys.executable, "-P", watchdog.__file__, str(scratch)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0):  # out of Ctrl-C's reach
        yield


def _one_heap() -> dict[str, str]:
    """Tune runs each trial on a new thread. glibc would spread those over many heaps, and each keeps its peak."""
    return {} if "MALLOC_ARENA_MAX" in os.environ else {"MALLOC_ARENA_MAX": "1"}


_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def embedded_ray(dashboard: bool = False, **resources: Any) -> Iterator[Connection]:
    """A Ray of this process's own. `resources` go to `ray.init`, as `num_cpus` does."""
    with scratch_folder() as scratch, watched(scratch), loopback_only() as token:
        import ray

        home = str(Path.home())
        resources.setdefault("num_cpus", _usable_cpus())
        try:
            with no_cloud_lookup(scratch), environment({watchdog.MARK: str(scratch)}):
                try:
                    context = ray.init(
                        address="local",
                        include_dashboard=dashboard,
                        dashboard_host="127.0.0.1",
                        dashboard_port=_free_port() if dashboard else None,
                        object_store_memory=OBJECT_STORE_BYTES,
                        runtime_env={"env_vars": {"HOME": home} | _one_heap()},
                        _temp_dir=str(scratch),
                        **_QUIET,
                        **resources,
                    )
                except Exception as error:  # Ray raises a bare Exception when it times out
                    raise OSError(f"Ray did not start (is the machine overloaded?): {error}") from error
            yield Connection(True, scratch, context.dashboard_url or None, token)
        finally:
            ray.shutdown()


def _usable_cpus() -> int:
    """Ray counts a container's quota, but not the cores that Slurm or taskset allow."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True))))


def _free_port() -> int:
    """Ray's usual port if it is free."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", 8265))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def check_address(address: str) -> None:
    """Ray itself would retry a dead address for minutes."""
    if "://" in address:
        raise InputError(
            f"--address {address}: give the head's HOST:PORT (usually port 6379) or `auto`, on a node of the "
            "cluster. From elsewhere, use `ray job submit`."
        )
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Give its head's HOST:PORT."
        ) from None


@contextmanager
def joined_ray(address: str) -> Iterator[Connection]:
    """An existing cluster. Its workers get this package from the driver."""
    with scratch_folder() as scratch, environment(ALWAYS):
        import ray

        try:
            package = str(Path(mi_ray.__file__).parent)
            code = {} if in_job_files(package) else {"py_modules": [package]}
            context = ray.init(address=address, runtime_env=code | {"env_vars": _one_heap()}, **_QUIET)
        except Exception as error:  # Ray has several types for a refused or missing cluster
            ray.shutdown()
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        try:
            yield Connection(False, scratch, context.dashboard_url or None)
        finally:
            ray.shutdown()


@contextmanager
def connected(address: str | None, dashboard: bool) -> Iterator[Connection]:
    """The caller's own Ray if it has started one; else the cluster asked for; else an embedded one."""
    with ExitStack() as stack:
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            yield Connection(False, stack.enter_context(scratch_folder()))
        elif address not in (None, "local") or (address is None and in_ray_job()):
            yield stack.enter_context(joined_ray(address or "auto"))
        else:
            yield stack.enter_context(embedded_ray(dashboard))


def in_job_files(path: str) -> bool:
    """Whether `ray job submit` brought this path. Every node then has it, until the job ends."""
    return in_ray_job() and "/runtime_resources/" in path


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
