import numpy as np
import pytest
import torch

import mi_ray

SMALL = {
    "data": {"n_train": 128, "n_val": 64, "n_test": 64},
    "measure.only": "probe",
    "measure.tasks": "color",
}


def test_the_features_are_the_means_of_an_8_by_8_grid(caplog):
    encoder, images = mi_ray.load_encoder("pixels"), torch.rand(3, 3, 32, 32)
    means = (images.numpy() - encoder.mean.numpy()) / encoder.std.numpy()
    expected = means.reshape(3, 3, 8, 4, 8, 4).mean((3, 5)).reshape(3, 192)
    np.testing.assert_allclose(encoder(images), expected, atol=1e-5)
    assert encoder(torch.rand(2, 3, 45, 45)).shape == (2, 192) and "random weights" not in caplog.text


@pytest.mark.slow
def test_pixels_in_a_grid_of_trained_encoders_are_one_trial_that_can_be_measured_again(tmp_path, no_figures):
    grid = {"encoder.name": ["small_cnn_narrow", "pixels"], "train.lr": [0.001, 0.01]}
    table = mi_ray.Sweep("grid", SMALL | {"train.epochs": 1}, grid).run(tmp_path, ray=False)
    [pixels] = table[table["encoder.name"] == "pixels"].to_dict("records")
    assert len(table) == 3 and set(table["status"]) == {"done"} and pixels["train.epochs"] == 0

    alone = mi_ray.evaluate("pixels", "cdp", settings=SMALL)
    assert alone["accuracy"] == pixels["accuracy"] > 0.5 and not any("random" in w for w in alone["warnings"])
    both = mi_ray.compare(
        {"stored": f"{tmp_path}:{pixels['trial_id']}", "named": "pixels"}, "cdp", settings=SMALL
    )
    assert both["accuracy"].tolist() == [pixels["accuracy"]] * 2
