import pytest

from benchmarks import gpu_memory as counted
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.gpu_memory import CUDA_BYTES, assumption, footprint
from mi_ray.config.resolve import resolve_config
from mi_ray.models.build import build_encoder


def config_of(name, **settings):
    return resolve_config(EncoderTrial, {"encoder.name": name} | settings)


@pytest.mark.slow
def test_the_estimate_holds_a_step_that_it_was_not_fitted_to():
    config = config_of("small_cnn_wide", **{"train.batch_size": 700, "train.precision": "float32"})
    sizes = (1000, 100, 100)
    peak = counted.training_peak(config, counted.image_set(48, sizes))
    assert peak <= 2**30 * config.gpu_gib({"data": counted.facts_of(48, sizes)}) - CUDA_BYTES <= 2 * peak


def test_an_untrained_encoder_s_need_grows_with_what_is_measured():
    def need(name, images):
        return config_of(name, **{"train.epochs": 0}).gpu_gib({"data": counted.facts_of(32, (images,) * 3)})

    features = 2048 * 4 * 3 * 20_000 / 2**30
    assert need("resnet18", 20_000) < need("resnet50", 20_000) > need("resnet50", 100) + 2 * features


@pytest.mark.parametrize("name", ["small_cnn_narrow", "small_cnn", "resnet18"])
def test_the_table_of_networks_agrees_with_the_networks(name):
    config = config_of(name)
    listed, encoder = footprint(config, 32), build_encoder(config.encoder, 32)
    assert listed.width == encoder.dim
    assert listed.weights == pytest.approx(sum(part.numel() for part in encoder.parameters()), rel=0.15)


def test_a_guess_is_called_one():
    assert assumption(config_of("resnet50")) is None
    assert "as large as a ResNet-50" in assumption(config_of("convnext_large"))
