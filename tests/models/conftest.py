import pytest
import torch
from torch import nn


@pytest.fixture(scope="session")
def as_if_trained():
    """Gives normalisation layers random values, so that a tensor left unloaded changes the features."""

    def change(network, seed=0):
        generator = torch.Generator().manual_seed(seed)
        for part in network.modules():
            if isinstance(part, nn.BatchNorm2d | nn.LayerNorm):
                for tensor in part.state_dict().values():
                    if tensor.is_floating_point():
                        tensor += 0.2 * torch.rand(tensor.shape, generator=generator)
        return network.eval()

    return change


@pytest.fixture(scope="session")
def images():
    return torch.rand(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="session")
def normalised(images):
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return (images - mean[:, None, None]) / std[:, None, None]


@pytest.fixture(scope="session")
def build():
    from mi_ray.config.encoder import EncoderConfig
    from mi_ray.models.build import build_encoder

    return lambda name, side=32, **settings: build_encoder(EncoderConfig(name=name, **settings), side).eval()


@pytest.fixture(autouse=True)
def _seeded_without_gradients():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield
