import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from mi_ray.mi.auto import contrastive, density, gaussian, neural, search
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.threads import side_by_side
from mi_ray.mi.auto.variable import Variable


@pytest.fixture(autouse=True)
def threads_put_back():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def test_a_one_thread_trial_starts_no_thread():
    torch.set_num_threads(1)
    assert side_by_side([threading.get_ident] * 3) == [threading.get_ident()] * 3


def test_two_jobs_run_at_once_with_one_thread_each():
    torch.set_num_threads(2)
    meeting = threading.Barrier(2, timeout=30)
    results = side_by_side([lambda: (meeting.wait(), torch.get_num_threads())] * 2)
    assert sorted(results) == [(0, 1), (1, 1)]
    assert torch.get_num_threads() == 2


@pytest.mark.slow
def test_the_networks_learn_the_same_on_any_number_of_threads(monkeypatch):
    for module in (contrastive, density):
        monkeypatch.setattr(module, "_SCHEDULE", replace(module._SCHEDULE, steps=72))
    candidates = [each for each in search.CANDIDATES if each.propose in (gaussian.propose, neural.propose)]
    monkeypatch.setattr(search, "CANDIDATES", candidates)
    x, noise = np.random.default_rng(0).standard_normal((2, 1000, 1))
    scores = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        rows = np.split(np.arange(1000), [800, 950])
        run = search.Search(Fold(Variable(x), Variable(np.cos(2 * x) + noise / 4), *rows, seed=0), False)
        run.run()
        scores.append(run.scores)
    assert scores[0]["density of y given x"] > 0.2
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
