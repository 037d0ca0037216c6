from types import SimpleNamespace

from mi_ray.planning.cost import Work
from mi_ray.store.records import Record
from mi_ray.tune import progress


def test_half_a_staircase_leaves_as_long_again(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with progress.Progress() as shown:
        shown.total, now[0] = 1, 600
        shown.update(SimpleNamespace(id="a", entry=SimpleNamespace(label="nwj")), "staircase", 0.5)
    assert "10:00 gone, about 10:00 left" in capsys.readouterr().err


def test_shared_and_resumed_training_is_not_taken_for_pace(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    resumed, follower = (SimpleNamespace(id=name, entry=SimpleNamespace(label=name)) for name in "ab")
    with progress.Progress() as shown:
        shown.expect({"a": Work(1000, 100, resumed=True), "b": Work(0, 100), "c": Work(0, 100)})
        shown.update(resumed, "training", 0.8)
        now[0] = 100
        shown.update(resumed, "training", 0.9)
        assert "1:40 gone, about 6:40 left" in capsys.readouterr().err
        now[0] = 300
        shown.ended(resumed, Record("a", "done", {}))
        now[0] = 400
        shown.ended(follower, Record("b", "done", {}))
    assert "2/3 trials, 6:40 gone, about 1:40 left" in capsys.readouterr().err
