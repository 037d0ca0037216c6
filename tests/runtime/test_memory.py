"""Running out of memory is recognised, and measuring steps around it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from mi_ray.data.opening import open_images
from mi_ray.metrics.extraction import extract_features
from mi_ray.runtime import Runtime, out_of_memory
from tests.small_methods import CPU, config_with

CUDNN = "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        torch.AcceleratorError(
            "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported"
        ),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        RuntimeError(CUDNN),
        RuntimeError("FIND was unable to find an engine to execute this computation"),
        RuntimeError(
            "cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`"
        ),
        RuntimeError("Triton Error [CUDA]: out of memory"),
        RuntimeError("MPS backend out of memory (MPS allocated: 5.05 GB)"),
    ],
    ids=lambda error: str(error)[:45],
)
def test_each_library_s_way_to_say_it(error):
    assert out_of_memory(error) == "device"
    wrapped = ValueError("mine:Mine failed")
    wrapped.__cause__ = error
    assert out_of_memory(wrapped) == "device"


@pytest.mark.parametrize("allocate", [torch.empty, np.empty, bytearray])
def test_the_host_s_real_errors(allocate):
    with pytest.raises((RuntimeError, MemoryError)) as raised:
        allocate(2**57)
    assert out_of_memory(raised.value) == "host"


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: device-side assert triggered"),
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"),
        KeyError("CUDA out of memory"),
        OSError(28, "No space left on device"),
    ],
    ids=str,
)
def test_other_errors_are_not_mistaken_for_it(error):
    assert out_of_memory(error) is None


class Cramped(torch.nn.Module):
    def __init__(self, most, error=CUDNN):
        super().__init__()
        self.most, self.error, self.asked = most, error, []

    def forward(self, images):
        self.asked.append(len(images))
        if len(images) > self.most:
            raise RuntimeError(self.error)
        return images.flatten(1)


def features_of(encoder, runtime=CPU):
    config = config_with({"measure.view_images": 8})
    features = extract_features(encoder, open_images(config.data), config, runtime)
    return torch.cat([*features.clean.values(), features.make_views("test").flatten(0, 1)])


def test_a_batch_is_halved_until_it_fits_and_every_feature_stays_in_its_row():
    cramped = Cramped(most=11)
    assert torch.equal(features_of(cramped), features_of(Cramped(most=10**6)))
    assert cramped.asked[:4] == [64, 32, 16, 8] and max(cramped.asked[4:]) == 8


@pytest.mark.parametrize(("error", "tries"), [(CUDNN, 7), ("shapes cannot be multiplied", 1)])
def test_halving_ends_at_one_image_and_hides_no_other_error(error, tries):
    with pytest.raises(RuntimeError, match=error):
        features_of(cramped := Cramped(0, error))
    assert len(cramped.asked) == tries


@dataclass(frozen=True)
class Card(Runtime):
    gpu_bytes: float = 0


def test_the_batch_follows_the_trial_s_share():
    small, large = Cramped(10**6), Cramped(10**6)
    features_of(small, Card(CPU.device, gpu_bytes=2**25))
    features_of(large, Card(CPU.device, gpu_bytes=2**27))
    assert 4 * max(small.asked) == max(large.asked) == 32
