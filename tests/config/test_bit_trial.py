import pytest

from mi_ray.config.bit_trial import BitTrial
from mi_ray.config.resolve import resolve_config
from mi_ray.errors import InputError


def config(**settings):
    return resolve_config(BitTrial, {key.replace("__", "."): value for key, value in settings.items()})


def test_shifted_sets_in_every_form(tmp_path):
    listed = config(shifted=f"digits,{tmp_path}/leaves.npz", data__size=24).shifted
    assert {name: (data.name, data.size) for name, data in listed.items()} == {
        "digits": ("digits", 24),
        "leaves": ("images", 24),
    }
    named = config(shifted__a=tmp_path, shifted__b__path=tmp_path, shifted__cdp__limit=9, shifted__c="none")
    assert {name: data.name for name, data in named.shifted.items()} == {
        "a": "images",
        "b": "images",
        "cdp": "cdp",
    }
    assert config(shifted="none").shifted == {}
    assert BitTrial.model_validate(named.model_dump()) == named


def test_the_training_set_is_named_and_sized(tmp_path):
    own = config(data__name="images", data__path=tmp_path / "pets")
    assert (own.data_label, own.data.size) == ("pets", 32)
    assert config(data__name="cifar10", data__path=tmp_path).data_label == "cifar10"


def test_only_training_settings_are_shared():
    measured = config(shifted="digits", mask__fractions="0.5,0.1", convergence="none", critic__batch_size=8)
    assert measured.mask.fractions == (0.1, 0.25, 0.5)
    assert measured.shared_part() == config().shared_part() != config(k=3).shared_part()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 20, "train__batch_size": 16}, "cannot fill a game"),
        ({"data__size": 8}, "too small"),
        ({"shifted__cdp__size": 64}, "shifted.cdp.size"),
        ({"shifted": "photos"}, "names both"),
        ({"shifted": "a/x.npz,b/x.npz"}, "name of its own"),
        ({"shifted__mine__limit": 9}, "Unknown data set 'mine'"),
        ({"mask__fractions": 25}, "mask.fractions"),
        ({"data__name": "photos", "data__path": "x"}, "name=images"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        config(**settings)
