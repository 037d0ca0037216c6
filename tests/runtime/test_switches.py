"""What cuDNN and cuBLAS would be told while our code runs. The switches work without a card."""

import pytest
import torch
from torch.backends import cuda, cudnn

import mi_ray
from mi_ray.runtime.switches import switches_put_back, true_float32
from mi_ray.trainables.encoder import run
from mi_ray.trial import TrialContext
from tests.small_methods import CPU, config_with

CALLERS = {
    "nothing": lambda: None,
    "old flags": lambda: setattr(cuda.matmul, "allow_tf32", True),
    "matmul precision": lambda: torch.set_float32_matmul_precision("medium"),
    "new tree": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    "one new leaf": lambda: setattr(cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.fixture(autouse=True)
def _own_switches():
    with switches_put_back():
        yield


def precisions():
    return cudnn.conv.fp32_precision, cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision


@pytest.mark.parametrize("caller", CALLERS)
def test_float32_is_ieee_whatever_the_caller_set_and_that_is_put_back(caller):
    CALLERS[caller]()
    before = precisions()
    with true_float32():
        assert precisions() == ("ieee",) * 3
        assert not cudnn.allow_tf32 and not cuda.matmul.allow_tf32  # the compiler reads these
    assert precisions() == before


def test_a_cpu_s_shortcut_is_off_too():
    """`medium` lets a CPU with bfloat16 round a product's inputs to it."""
    values = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))
    torch.set_float32_matmul_precision("medium")
    with true_float32():
        assert (values @ values - values.double() @ values.double()).abs().max() < 1e-3


@pytest.mark.parametrize("repeats", [False, True])
def test_a_trial_convolves_without_tf32_and_autotunes_only_training_that_need_not_repeat(
    repeats, monkeypatch
):
    monkeypatch.setenv("MI_RAY_DETERMINISTIC", str(int(repeats)))
    seen, convolve = set(), torch.nn.Conv2d.forward

    def watched(layer, images):
        if len(images) > 2:  # building an encoder tries it on two images, on the CPU
            seen.add(
                (torch.is_grad_enabled(), cudnn.conv.fp32_precision, cudnn.benchmark, cudnn.deterministic)
            )
        return convolve(layer, images)

    monkeypatch.setattr(torch.nn.Conv2d, "forward", watched)
    run(config_with({"train.epochs": 1}), TrialContext(CPU))
    assert seen == {(True, "ieee", not repeats, repeats), (False, "ieee", False, repeats)}
    assert cudnn.conv.fp32_precision == "tf32" and not (cudnn.benchmark or cudnn.deterministic)


def test_measuring_a_user_s_features_ignores_their_switches():
    features = torch.randn(300, 64, generator=torch.Generator().manual_seed(0)).numpy()
    exact = mi_ray.measure(features, settings={"measure.only": "uniformity,rankme"})
    torch.set_float32_matmul_precision("medium")
    assert mi_ray.measure(features, settings={"measure.only": "uniformity,rankme"}) == exact
