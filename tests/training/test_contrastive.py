import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.measures import CriticConfig
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.data.opening import open_images
from mi_ray.mi.paired import training_bits
from mi_ray.mi.pairs import ClassPairs, ViewPairs
from mi_ray.models.build import build_encoder
from mi_ray.models.heads import projection_head
from mi_ray.runtime import Runtime
from mi_ray.trainables.encoder import run
from mi_ray.training.contrastive import ContrastiveTraining, PairStream
from mi_ray.training.loop import take_step
from tests.small_sweeps import TINY

CPU, META = Runtime(torch.device("cpu")), Runtime(torch.device("meta"))


def config_with(**changes):
    return resolve_config(EncoderTrial, flatten(TINY) | changes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"train.pairing": "class:digit", "train.optimizer": "lars"},
        {"train.pairing": "supcon", "train.optimizer": "sgd", "augment.blur_kernel": 5},
        {"negatives": {"name": "noise", "n_train": 32, "n_val": 8, "n_test": 8}},
        {"train.loss": "byol"},
        {"train.loss": "vicreg"},
    ],
    ids=str,
)
def test_a_step_has_no_cpu_tensor_and_never_reads_the_device(changes):
    config = config_with(**changes)
    data = open_images(config.data)
    training = ContrastiveTraining(build_encoder(config.encoder, data.side), config, data, META)
    with FakeTensorMode(allow_non_fake_inputs=True):
        loss = take_step(training.loss_at(0), training.optimizer)
        with pytest.raises(RuntimeError):
            loss + torch.ones(2)
    assert loss.device.type == "meta"


def test_a_critic_step_has_no_cpu_tensor():
    data = open_images(config_with().data)
    features, critic = torch.empty(len(data.images), 8, device="meta"), projection_head(8, 8, 4).to("meta")
    for pairs in (ClassPairs(features, data.labels["color"]), ViewPairs(features.view(-1, 2, 8))):
        with FakeTensorMode(allow_non_fake_inputs=True):
            bits = training_bits(critic, pairs, CriticConfig(batch_size=8))
            bits.backward()
        assert bits.device.type == "meta"


@pytest.mark.parametrize(("images", "batch", "steps"), [(65, 64, 1), (10, 10, 1), (128, 64, 2)])
def test_no_batch_of_one_and_no_empty_epoch(images, batch, steps):
    config = config_with(**{"data.n_train": images, "train.batch_size": 64})
    stream = PairStream(config, open_images(config.data), CPU)
    assert (stream.batch_size, stream.steps_per_epoch, len(stream(steps - 1)[0])) == (batch, steps, 2 * batch)


def test_the_memory_map_gives_the_same_numbers_and_the_caller_s_random_state_is_kept(monkeypatch):
    state = torch.get_rng_state()
    resident = run(config_with()).rows
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(123)
    monkeypatch.setattr(Runtime, "room_for_images", 0)
    assert run(config_with()).rows == resident != run(config_with(seed=1)).rows


@pytest.mark.slow
def test_training_on_a_task_puts_its_bits_in_the_features():
    settings = {"data.n_train": 512, "data.n_val": 256, "data.n_test": 256, "train.pairing": "class:color"}
    settings |= {"measure.only": "probe,mi_class", "critic.batch_size": 64, "critic.steps": 40}
    (trained,), (control,) = (run(config_with(**settings, **{"train.epochs": n})).rows for n in (3, 0))
    assert trained["accuracy"] > 0.97 and 1.8 < trained["mi_class_bits"] < 2.05
    assert control["mi_class_bits"] < trained["mi_class_bits"] - 0.2
    assert 1.5 < trained["mi_train_bits"] < 2.1 < trained["mi_train_limit_bits"]


def test_bfloat16_trains_and_is_recorded():
    outcome = run(config_with(**{"train.precision": "bfloat16"}))
    reference = run(config_with(**{"train.precision": "float32"})).rows[0]["train_loss"]
    assert outcome.info["precision"] == "bfloat16"
    assert outcome.rows[0]["train_loss"] != reference == pytest.approx(outcome.rows[0]["train_loss"], rel=0.2)


@pytest.mark.slow
def test_class_pairs_are_augmented_only_when_asked():
    def loss(**changes):
        config = config_with(**{"train.pairing": "class", "measure.only": "collapse"}, **changes)
        return run(config).rows[0]["train_loss"]

    weak, asked = {"augment.crop_scale": 1.0}, {"train.augment_class": True}
    assert loss() == loss(**weak) and loss(**asked) != loss(**asked, **weak)
