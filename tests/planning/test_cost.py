import re

import pytest

from mi_ray import Sweep
from mi_ray.planning.cost import side_by_side
from mi_ray.running.forecast import START_SECONDS
from mi_ray.store.records import Record
from mi_ray.tune import timing
from mi_ray.tune.launch import Launch
from tests.small_sweeps import TINY, write_sweep


def planned(folder, **keys):
    return Sweep("s", TINY, **keys).prepare(folder, "laptop", {}, Launch(ray=False))


def test_earlier_trials_give_the_time_and_shared_or_resumed_training_counts_once(tmp_path):
    def likely(**keys):
        return planned(tmp_path, **keys).forecast(timing=False).likely - START_SECONDS[False]

    run = planned(tmp_path)
    assert run.forecast(timing=False) is None
    entry, timed = run.jobs[0].entry, {"timing": {"training": 100, "rest": 10}}
    run.folder.write_record(
        Record(entry.id, "done", entry.config, entry.versions, environment=timed, seconds=110)
    )
    run.folder.storage.write(f"encoders/{run.jobs[0].shared_id}.json", b"{}")
    assert likely(seeds=3) == likely(grid={"train.lr": [0.1, 0.2]}) == 220
    assert likely(grid={"train.epochs": [5]}) == 510
    assert likely(grid={"measure.shots": [1, 2]}, seeds=2) == 100 + 4 * 10
    run.folder.storage.write(f"checkpoints/{planned(tmp_path, seeds=2).jobs[1].id}-training.pt", b"")
    assert likely(seeds=2) == 60

    known, other = (
        planned(tmp_path, grid={key: [4]}).forecast(False) for key in ("train.lr", "train.batch_size")
    )
    assert other.low < known.low < known.likely < known.high < other.high
    deciding = planned(tmp_path, ablate={"a": {"train.lr": 1}}, decide={"max_seeds": 10}).forecast(False)
    assert deciding.low < 5 * 110 and deciding.high > 19 * 110


def test_trials_run_side_by_side():
    assert [side_by_side([4, 4, 4], slots) for slots in (1, 2, 8)] == [12, 8, 4]


def test_a_resumed_training_is_timed_by_its_pace(monkeypatch):
    moments = iter([0, 5, 15, 18])
    monkeypatch.setattr(timing, "now", lambda: next(moments))
    clock = timing.StageClock()
    clock.hear("training", 0.75)
    clock.hear("training", 1.0)
    assert clock.timing() == {"training": 40, "rest": 8}


@pytest.mark.slow
def test_a_dry_run_times_a_few_steps_and_stores_nothing(tmp_path, cli):
    status, output, _ = cli(
        "run", write_sweep(tmp_path, {"train.epochs": 10**6}), "--dry-run", "--out", tmp_path / "out"
    )
    assert status == 0 and not (tmp_path / "out").exists()
    assert re.search(r"Time: [\d.,]+ h to [\d.,]+ h .* from a few timed steps", output)
