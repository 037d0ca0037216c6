"""What only a CUDA card can show: `pytest -m gpu`."""

import pytest
import torch

from mi_ray.config.base import DataFacts
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.running.device_paths import COMPILED, PATHS, check_path
from mi_ray.runtime import CUDA_CONTEXT_BYTES, Runtime, out_of_memory
from mi_ray.runtime.nvidia import torch_has_gpu
from mi_ray.trainables.encoder import run
from mi_ray.trial import TrialContext
from tests.small_methods import config_with

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.slow,
    pytest.mark.skipif(not torch_has_gpu(), reason="no CUDA card"),
]
CUDA = torch.device("cuda", 0)


@pytest.fixture
def share_of():
    """Gives a runtime that is capped at so many bytes, as in a worker."""

    def capped(size):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        runtime = Runtime(CUDA, size / torch.cuda.get_device_properties(CUDA).total_memory)
        runtime.cap_memory()
        return runtime

    yield capped
    Runtime(CUDA).cap_memory()


@pytest.mark.parametrize("name", PATHS | COMPILED)
def test_a_path_agrees_with_the_cpu(name):
    check = check_path(name, (PATHS | COMPILED)[name], Runtime(CUDA))
    assert check.ok, check


@pytest.mark.parametrize("name", ["small_cnn", "resnet18", "resnet50", "vit_small_patch16_224"])
def test_a_trial_fits_in_its_estimate_and_uses_half_of_it(name, share_of):
    sizes = {"train": 4096, "val": 512, "test": 512}
    data = {f"data.n_{split}": count for split, count in sizes.items()} | {"data.size": 32}
    config = resolve_config(EncoderTrial, data | {"encoder.name": name, "train.epochs": 1})
    estimate = 2**30 * config.gpu_gib({"data": DataFacts(32, sizes["train"], {"label": 1}, 10, sizes)})
    run(config, TrialContext(share_of(estimate)))
    assert estimate <= 2 * (torch.cuda.max_memory_reserved() + CUDA_CONTEXT_BYTES)


def test_a_trial_cannot_take_more_than_its_share(share_of):
    share_of(2**30)
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**30, dtype=torch.uint8, device=CUDA)
    assert out_of_memory(raised.value) == "device"


def test_the_numbers_repeat_when_asked_to(monkeypatch):
    monkeypatch.setenv("MI_RAY_DETERMINISTIC", "1")
    first, second = (
        run(config_with({"encoder.name": "resnet18"}), TrialContext(Runtime(CUDA))) for _ in "12"
    )
    assert first.rows == second.rows
