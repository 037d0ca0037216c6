from types import SimpleNamespace

from mi_ray.tune import progress


def test_half_a_staircase_leaves_as_long_again(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    with progress.Progress() as shown:
        shown.total, now[0] = 1, 600
        shown.update(SimpleNamespace(id="a", entry=SimpleNamespace(label="nwj")), "staircase", 0.5)
    assert "10:00 gone, about 10:00 left" in capsys.readouterr().err
