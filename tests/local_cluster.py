"""Several Ray nodes on loopback, whose Python has the dependencies but not this package."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mi_ray.tune.startup import loopback_only, no_cloud_lookup, scratch_folder

# Runs in that Python. Each line on standard input is a node to add, or the index of one to kill.
SERVE = """
import importlib.util, json, os, socket, sys
from ray.cluster_utils import Cluster

assert importlib.util.find_spec("mi_ray") is None
scratch, dashboard_port, shapes = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
os.environ["RAY_TMPDIR"] = scratch  # so that a bare ray.init() elsewhere cannot find this cluster
cluster, nodes = Cluster(), []

def add(shape):
    index = len(nodes)
    os.environ["MI_RAY_CACHE"] = f"{scratch}/cache{index}"
    head = {"include_dashboard": dashboard_port > 0, "dashboard_port": dashboard_port or None}
    # A folder each, as on separate machines: a node replaces any copy of a job's files that it finds.
    shape["temp_dir"] = f"{scratch}/{index}" if index else None
    with socket.socket() as probe:  # the agent that takes jobs has one fixed port, which another Ray may hold
        probe.bind(("127.0.0.1", 0))
        shape["dashboard_agent_listen_port"] = probe.getsockname()[1]
    nodes.append(cluster.add_node(object_store_memory=2**27, **shape, **({} if index else head)))

for shape in shapes:
    add(shape)
raylets = [node.all_processes["raylet"][0].process.pid for node in nodes]
print("\\nREADY", json.dumps([cluster.address, raylets]), flush=True)
for asked in map(json.loads, sys.stdin):
    add(asked) if isinstance(asked, dict) else cluster.remove_node(nodes[asked], allow_graceful=False)
cluster.shutdown()
"""


def python_without_package(folder):
    """A folder named in a .pth file is searched, but its own .pth files, and so our editable install, are not."""
    venv.create(folder, symlinks=True)
    packages = next(Path(folder).glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return Path(folder) / "bin" / "python"


class LocalCluster:
    def __init__(self, server, scratch, env):
        self._server, self.scratch, self.env = server, scratch, env
        ready = next(line for line in server.stdout if line.startswith("READY"))
        self.address, self.raylets = json.loads(ready.removeprefix("READY"))

    def node_of(self, pid):
        ancestors = {process.pid for process in psutil.Process(pid).parents()}
        return next(index for index, raylet in enumerate(self.raylets) if raylet in ancestors)

    def add_node(self, **shape):
        print(json.dumps(shape), file=self._server.stdin, flush=True)

    def kill_node(self, index):
        workers = psutil.Process(self.raylets[index]).children(recursive=True)
        print(index, file=self._server.stdin, flush=True)
        for worker in workers:
            with suppress(psutil.Error):
                worker.kill()


@contextmanager
def local_cluster(shapes, dashboard_port=0, env=None):
    """`shapes` holds each node's resources, the head's first. Drivers need the cluster's `env`."""
    with scratch_folder() as scratch:
        with loopback_only():
            settings = {name: value for name, value in os.environ.items() if name.startswith("RAY_")} | (
                env or {}
            )
            with no_cloud_lookup(scratch):
                inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        python = python_without_package(scratch / "python")
        server = subprocess.Popen(
            [python, "-c", SERVE, scratch, str(dashboard_port), json.dumps(shapes)],
            cwd=scratch,
            env=inherited | settings | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=sys.__stderr__,
            text=True,
        )
        try:
            yield LocalCluster(server, scratch, settings)
        finally:
            family = psutil.Process(server.pid).children(recursive=True)
            for process in [*family, psutil.Process(server.pid)]:
                with suppress(psutil.Error):
                    process.kill()
            server.communicate()
