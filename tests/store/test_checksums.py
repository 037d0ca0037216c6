import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from mi_ray.store.checksums import fails_checksum, with_checksum
from mi_ray.store.storage import LocalStorage
from mi_ray.trial import TrialContext

PLAIN = save({"weight": np.arange(12, dtype=np.float32)}, {"note": "τ"})


def test_a_checksum_changes_no_tensor_and_a_file_without_one_passes():
    assert np.array_equal(load(with_checksum(PLAIN))["weight"], load(PLAIN)["weight"])
    assert not fails_checksum(with_checksum(PLAIN)) and not fails_checksum(PLAIN)


def test_no_changed_byte_goes_unnoticed_but_in_the_checksum_s_own_name():
    whole = with_checksum(PLAIN)
    name = whole.index(b"mi_ray_sha256")
    for place in {*range(len(whole))} - {*range(name, name + len("mi_ray_sha256"))}:
        changed = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        if not fails_checksum(changed):
            with pytest.raises(Exception, match="header"):
                load(changed)


def test_a_checkpoint_with_changed_numbers_is_not_resumed_from(tmp_path):
    context = TrialContext(storage=LocalStorage(tmp_path))
    checkpoint = context.checkpoint("training")
    checkpoint.save({"weight": torch.ones(100)})
    assert checkpoint.load()["weight"].sum() == 100
    (file,) = tmp_path.glob("checkpoints/*")
    file.write_bytes(file.read_bytes().replace(np.ones(10, np.float32).tobytes(), bytes(40), 1))
    assert checkpoint.load() is None and "damaged" in context.warnings[0]
