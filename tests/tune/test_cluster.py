"""A three-node cluster whose workers lack this package, with results in a real local S3 server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

import mi_ray
from mi_ray import Sweep
from mi_ray.analysis.study import Study
from mi_ray.store.folder import ResultFolder
from tests.local_cluster import local_cluster
from tests.small_sweeps import PACED, Command, numbers, records, results, write_sweep

pytestmark = [pytest.mark.processes, pytest.mark.xdist_group("cluster")]
S3_KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}

GREEDY = """
import os, time, ray, torch
from pathlib import Path

def needs_half_a_card(features):
    share = ray.get_runtime_context().get_assigned_resources()["GPU"]
    with open(Path(os.environ["PACE_FOLDER"]) / "shares", "a") as log:
        log.write(f"{share} {ray.get_gpu_ids()[0]}\\n")
    if share < 0.5:
        raise torch.OutOfMemoryError("CUDA out of memory")
    return share
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def cluster(shared):
    shapes = [{"num_cpus": 0, "num_gpus": 0}, {"num_cpus": 1, "num_gpus": 1}, {"num_cpus": 1, "num_gpus": 0}]
    env = S3_KEYS | {
        "PACE_FOLDER": str(shared),
        "MI_RAY_CHECKPOINT_SECONDS": "0",
        "CUDA_VISIBLE_DEVICES": "7",
    }
    port = free_port()
    with local_cluster(shapes, port, env) as started:
        started.dashboard = f"http://127.0.0.1:{port}"
        yield started


@pytest.fixture
def bucket(monkeypatch):
    for name, value in S3_KEYS.items():
        monkeypatch.setenv(name, value)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(f"http://{endpoint}/results", method="PUT"))
    yield f"s3://results/sweep?endpoint_override={endpoint}&scheme=http&region=us-east-1"
    server.stop()


def on_cluster(cluster, folder, sweep, out, *options):
    return Command(
        folder, "run", sweep, "--out", out, "--address", cluster.address, *options, env=cluster.env
    )


def test_the_wait_for_a_node_that_never_comes_has_an_end(cluster, tmp_path):
    options = "--cpus-per-trial", 9, "--wait-for-nodes", "1s"
    with on_cluster(cluster, tmp_path, write_sweep(tmp_path), "out", *options) as run:
        assert run.finish() == 2
        assert "asks for 9 CPU, but no node has that" in run.output and "Waiting up to 1 s" in run.output
        assert "None came in 1 s" in run.output and "Traceback" not in run.output


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_folder_that_only_the_driver_sees_is_refused(cluster, tmp_path):
    # This path leads each process to its own working directory, as a node's local disk would.
    with on_cluster(cluster, tmp_path, write_sweep(tmp_path), "/proc/self/cwd/out") as run:
        assert run.finish() == 2
        assert "a folder that every node shares" in run.output


def test_a_submitted_job_packs_a_card_and_gives_more_to_a_trial_out_of_memory(cluster, shared, tmp_path):
    (tmp_path / "greedy.py").write_text(GREEDY)
    write_sweep(tmp_path, {"measure.custom": "greedy:needs_half_a_card"}, seeds=2)
    shutil.copytree(
        Path(mi_ray.__file__).parent, tmp_path / "mi_ray", ignore=shutil.ignore_patterns("__pycache__")
    )
    command = f"python -m mi_ray run tiny.yaml --out {shared}/job --gpus-per-trial 0.25 --cpus-per-trial 0.25"
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", cluster.dashboard]
    job = subprocess.run(
        [*submit, "--working-dir", tmp_path, "--", *command.split()],
        env=os.environ | cluster.env,
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert job.returncode == 0, job.stdout + job.stderr
    assert "0.25 GPU; 4 can run at once" in job.stdout
    assert sorted((shared / "shares").read_text().splitlines()) == ["0.25 7"] * 2 + ["0.5 7"] * 2
    table = results(shared / "job")
    assert list(table["needs_half_a_card"]) == [0.5] * 2 and set(table["train.batch_size"]) == {16}


def test_tune_and_decide_come_to_one_machine_s_trials_and_verdicts(cluster, shared, tmp_path):
    keys = {
        "ablate": {"untrained": {"train.epochs": 0, "train.lr": 0.01}, "cold": {"train.temperature": 0.19}},
        "tune": {"train.lr": [0.003, 0.01]},
        "decide": {"metric": "uniformity", "margin": 0.02, "max_seeds": 5},
    }
    sweep = write_sweep(tmp_path, **keys)
    with on_cluster(cluster, tmp_path, sweep, shared / "decided", "--gpus-per-trial", 0) as run:
        assert run.finish() == 0, run.output
    alone = Sweep.load(sweep).run(tmp_path / "alone", ray=False, gpus_per_trial=0)
    assert len(alone) > 3 * 3 and list(results(shared / "decided")["trial_id"]) == list(alone["trial_id"])
    assert mi_ray.effects(shared / "decided").equals(mi_ray.effects(alone))


def test_a_node_dies_and_the_table_equals_one_machine_s(cluster, shared, bucket, tmp_path, cli):
    (tmp_path / "pace.py").write_text(PACED)
    unsent = {"data.seed": 7}  # images that no other test has sent to the nodes
    sweep = write_sweep(tmp_path, {"augment.custom": "pace:paced", "train.epochs": 2} | unsent, seeds=3)
    marks, hold = shared / "steps", shared / "hold"
    marks.touch()
    received_before = set(cluster.scratch.glob("cache*/received/*"))  # from an earlier test's driver
    hold.write_text("8")
    with on_cluster(cluster, tmp_path, sweep, bucket, "--gpus-per-trial", 0) as run:
        run.until(lambda: len(set(pids := marks.read_text().split())) == 2 and len(pids) > 8)
        source = (tmp_path / "pace.py").rename(tmp_path / "gone")  # from now on, only the job's copy exists
        cluster.kill_node(cluster.node_of(int(marks.read_text().split()[0])))
        hold.unlink()
        assert run.finish() == 0, run.output
    assert len(marks.read_text().split()) <= 3 * 17 + 2  # the lost trial went on from its checkpoint
    received = set(cluster.scratch.glob("cache*/received/*")) - received_before
    assert sorted(path.parents[1].name for path in received if path.is_dir()) == ["cache1", "cache2"]

    source.rename(tmp_path / "pace.py")
    alone = Sweep.load(sweep).run(tmp_path / "alone", ray=False, gpus_per_trial=0)
    folder = ResultFolder(bucket)
    pd.testing.assert_frame_equal(numbers(Study.read(folder).table), numbers(alone), check_exact=True)
    assert folder.storage.read("report.html").startswith(b"<!doctype")
    assert json.loads(cli("status", bucket, "--json")[1])["done"] == 3


def test_a_sweep_waits_for_its_first_node_and_checks_the_storage_on_later_ones(cluster, shared, tmp_path):
    (tmp_path / "pace.py").write_text(PACED)
    sweep, out = write_sweep(tmp_path, {"augment.custom": "pace:paced"}, seeds=2), shared / "late"
    with on_cluster(cluster, tmp_path, sweep, out, "--cpus-per-trial", 2) as run:
        run.until(lambda: "Waiting up to 30 min" in run.output)
        cluster.add_node(num_cpus=2, num_gpus=1)
        assert run.finish() == 0, run.output
        assert "2 CPU and 1 GPU" in run.output and list(results(out)["status"]) == ["done"] * 2

    with on_cluster(cluster, tmp_path, sweep, out, "--cpus-per-trial", 2, "--seeds", 3) as run:
        run.until(lambda: "can run at once" in run.output)
        next(
            out.glob(".reach-*")
        ).unlink()  # so a worker that starts now finds another folder than the driver's
        assert run.finish() == 2
        assert "a folder that every node shares" in run.output and len(records(out)) == 2
