"""One sweep is stopped in three ways, moved and finished, on real processes."""

import ipaddress
import json
import os
import re
import signal
import urllib.error
import urllib.request

import pandas as pd
import psutil
import pytest

from mi_ray import Sweep
from tests.small_sweeps import PACED, Command, numbers, records, results, wait_for, write_sweep

STEPS = 16  # of each trial


def status_of(address, token=None):
    request = urllib.request.Request(address, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60).status
    except urllib.error.HTTPError as error:
        return error.code


def check_while_running(run, sweep, out, cli):
    sockets = [socket for process in run.family() for socket in process.net_connections("inet")]
    assert any(socket.status == psutil.CONN_LISTEN for socket in sockets)
    for address in (end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end):
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback

    dashboard, token = re.search(r"Dashboard: (http://127.0.0.1:\d+).* token (\w+)", run.output).groups()
    assert status_of(f"{dashboard}/api/v0/nodes") == 401
    assert status_of(f"{dashboard}/api/v0/nodes", token) == 200
    assert any("train.temperature=" in " ".join(process.cmdline()) for process in run.family())

    code, _, error = cli("run", sweep, "--out", out)
    assert code == 2 and f"Another run (process {run.process.pid}" in error
    wait_for(lambda: json.loads(cli("status", out, "--json")[1])["running"])
    assert cli("report", out)[0] == 0
    assert "The sweep is not finished" in (out / "report.html").read_text()


@pytest.mark.processes
def test_ctrl_c_sigterm_and_kill_lose_nothing(tmp_path, cli):
    (tmp_path / "pace.py").write_text(PACED)
    base = {"augment.custom": "pace:paced", "train.epochs": 2}
    sweep = write_sweep(tmp_path, base, grid={"train.temperature": [0.1, 0.5]}, seeds=2)
    out, marks, hold = tmp_path / "out", tmp_path / "steps", tmp_path / "hold"
    env = {"PACE_FOLDER": str(tmp_path), "MI_RAY_CHECKPOINT_SECONDS": "0"}
    marks.touch()

    def steps():
        return len(marks.read_text().split())

    def start(*options):
        return Command(tmp_path, "run", sweep, "--out", out, "--gpus-per-trial", 0, *options, env=env)

    hold.write_text("6")
    with start() as run:
        run.until(lambda: steps() > 6)
        check_while_running(run, sweep, out, cli)
        os.killpg(run.process.pid, signal.SIGINT)
        assert run.finish() == 130
        assert "To resume" in run.output and "Traceback" not in run.output
        assert not run.family()

    with start("--no-dashboard") as run:
        run.until(lambda: "can run at once" in run.output)
        run.process.terminate()
        assert run.finish() == 130
        assert not run.family()

    hold.write_text(str(3 * STEPS))
    with start("--no-dashboard") as run:
        run.until(lambda: steps() > 3 * STEPS and records(out))
        run.process.kill()
        wait_for(lambda: not run.family(), 30)
    stored = records(out)
    assert 0 < len(stored) < 4

    hold.unlink()
    out = out.rename(tmp_path / "moved")
    with start("--no-dashboard") as run:
        assert run.finish() == 0, run.output
    assert stored.items() <= records(out).items()
    # One extra batch for each trial's sample picture, and one step lost by each trial that was cut short.
    assert steps() <= 4 * (STEPS + 1) + 3 * 4
    assert not list(out.glob("checkpoints/*"))

    undisturbed = Sweep.load(sweep).run(tmp_path / "undisturbed", ray=False, gpus_per_trial=0)
    pd.testing.assert_frame_equal(numbers(results(out)), numbers(undisturbed), check_exact=True)
