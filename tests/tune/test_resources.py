import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pytest

from mi_ray import Sweep
from mi_ray.planning.queue import Queue
from mi_ray.store.records import Record
from mi_ray.tune import reach, resources
from mi_ray.tune.launch import Launch
from mi_ray.tune.progress import Progress
from mi_ray.tune.resources import Request, Sizer, autoscaled_shapes, gpu_share
from mi_ray.tune.searcher import QueueSearcher
from mi_ray.tune.watchers import TrialWatcher
from tests.small_sweeps import TINY


@pytest.mark.parametrize(
    ("needed_gib", "gpu_gib", "cpus", "trials", "share"),
    [
        (2, 80, 16, 99, 0.125),
        (15, 80, 16, 99, 0.25),
        (2, 80, 2, 99, 0.5),
        (2, 80, 16, 1, 1),
        (30, 16, 16, 99, 1),
    ],
)
def test_the_share_holds_the_model_and_leaves_no_memory_idle(needed_gib, gpu_gib, cpus, trials, share):
    assert gpu_share(needed_gib, gpu_gib, cpus, trials) == share


def test_a_node_holds_as_many_trials_as_its_scarcer_resource_allows():
    assert [Request(1, 0.25).fits({"CPU": cpus, "GPU": 1}) for cpus in (2, 16)] == [2, 4]
    assert Request(1, 0.25).fits({"CPU": 16}) == 0


def requests_until_done(folder, guesses, lacks):
    """The requests that each guess's trial got in turn. `lacks` says whose memory it runs out of."""
    rates = [0.001 * (1 + index) for index in range(len(guesses))]
    run = Sweep(base=TINY, grid={"train.lr": rates}).prepare(folder, "laptop", {}, Launch())
    jobs = [replace(job, gpu_gib=guess) for job, guess in zip(run.jobs, guesses, strict=True)]
    sizer = Sizer(None, None, [{"CPU": 8, "GPU": 1}])
    sizer.see_card(16)
    queue, given = Queue(jobs), [[] for _ in jobs]
    queue.total = 99  # with few trials, each would get more than it needs
    searcher = QueueSearcher(queue, run.folder, Progress(), sizer, whole=False)
    while isinstance(config := searcher.suggest("trial"), dict):
        job, request = config["job"], config["request"]
        given[index := jobs.index(job)].append(request)
        status = "failed" if (lacked := lacks(index, request)) else "done"
        run.folder.write_record(Record(job.id, status, {}, job.entry.versions, {}, info={"lacked": lacked}))
        searcher.on_trial_complete("trial", {"status": status, "error": None})
    return given


def test_each_trial_gets_its_own_share_and_twice_that_until_it_fits(tmp_path):
    true_gib = [1, 7, 5, 99]
    given = requests_until_done(
        tmp_path,
        [1, 7, 1, 3],
        lambda index, request: "device" if 16 * request.gpus < true_gib[index] else None,
    )
    shares = [[request.gpus for request in requests] for requests in given]
    assert shares == [[0.125], [0.5], [0.125, 0.25, 0.5], [0.25, 0.5, 1]]


def test_more_of_the_host_s_memory_changes_no_thread_count(tmp_path):
    (given,) = requests_until_done(tmp_path, [1], lambda index, request: "host")
    assert [(request.cpus, request.threads) for request in given] == [(1, 1), (2, 1), (4, 1), (8, 1)]


def test_gpus_are_asked_for_before_they_come_and_after_they_have_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert autoscaled_shapes() == []
    shutil.copy(
        Path(__file__).parents[2] / "examples/cluster/ray-up.yaml", tmp_path / "ray_bootstrap_config.yaml"
    )
    sizer = Sizer(None, None, autoscaled_shapes())
    assert sizer.for_need(3, None) == Request(1, 0.25)
    sizer.see_nodes([{"CPU": 4}])
    assert sizer.for_need(3, None) == Request(1, 0.25)


def test_a_full_node_costs_only_its_own_trials(tmp_path):
    run = Sweep(base=TINY, seeds=2).prepare(tmp_path, "laptop", {}, Launch())
    queue, sizer = Queue(run.jobs), Sizer(8, 0, [{"CPU": 8}] * 2)
    watcher = TrialWatcher(searcher := QueueSearcher(queue, run.folder, Progress(), sizer, False), None)
    for node in ("10.0.0.1", "10.0.0.12"):
        searcher.suggest(node)
        watcher.on_trial_start(0, [], trial := Mock(trial_id=node))
        watcher.on_trial_result(0, [], trial, {"node_ip": node})
    searcher.lose_all(watcher.on_node_named_in("Memory on the node (IP: 10.0.0.12, ID: 3f) was 15GB / 16GB"))
    assert run.folder.stored_ids() == [run.jobs[1].id] and queue.take() is run.jobs[0]


def test_a_worker_sits_out_an_outage_of_the_storage(monkeypatch):
    monkeypatch.setattr(reach, "time", Mock(monotonic=count(step=10).__next__))
    storage = Mock(read=Mock(side_effect=[*[OSError("503")] * 10, b""]))
    assert reach.inspect_this_node(storage, "marker", mid_run=True)[0] is None


def test_a_hidden_display_card_sizes_no_trial(monkeypatch):
    monkeypatch.setattr(resources, "nvidia_cards", lambda: [Mock(memory_gib=2), Mock(memory_gib=24)])
    for listed, gib in (("1", 24), ("0,1", 2)):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        assert resources.gpu_memory_gib() == gib
