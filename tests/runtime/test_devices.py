"""What a worker's threads and Apple's GPUs need, as far as a CPU can show it."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mi_ray.data.opening import open_images
from mi_ray.metrics.extraction import extract_features
from mi_ray.models.build import build_encoder
from mi_ray.runtime import Runtime
from mi_ray.runtime.graphs import own_cuda_graphs
from mi_ray.trial import TrialContext
from tests.small_methods import CPU, config_with, training_of


@pytest.mark.slow
def test_each_trial_s_thread_has_books_for_its_graphs_and_frees_them(monkeypatch):
    from torch._inductor import cudagraph_trees as trees  # first imported by another thread than the trials'

    monkeypatch.setattr(torch.compiler, "reset", trees.reset_cudagraph_trees)  # as it does with a card
    freed = []

    def trial(name):
        with own_cuda_graphs():
            container = trees.get_container(0)  # where torch 2.11 fails an assertion in a new thread
            container.tree_manager = SimpleNamespace(shutdown=lambda: freed.append(name))

    for name in ("first", "second"):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(trial, name).result()
    assert freed == ["first", "second"]


class WithoutFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **(kwargs or {}))
        assert all(getattr(part, "dtype", None) != torch.float64 for part in tree_leaves(output)), operation
        return output


def test_only_the_measures_need_float64_and_mps_leaves_them_to_the_cpu():
    assert Runtime(torch.device("mps")).measuring_device.type == "cpu"
    config = config_with({"train.epochs": 1, "train.batch_size": 64, "measure.view_images": 8})
    data = open_images(config.data)
    (training, _), encoder = training_of(config), build_encoder(config.encoder, data.side)
    with WithoutFloat64():
        training.run(TrialContext(CPU))
        assert extract_features(encoder, data, config, CPU).make_views("test").isfinite().all()
        with pytest.raises(AssertionError):
            torch.ones(1).double()
