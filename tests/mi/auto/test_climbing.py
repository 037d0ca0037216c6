"""The networks' own slopes, against finite differences of what they climb."""

from types import SimpleNamespace

import numpy as np
import pytest

from mi_ray.mi.auto.climbing import Schedule, Weight, train
from mi_ray.mi.auto.contrastive import _Contrastive, _Encoder
from mi_ray.mi.auto.density import Targets, _Densities, _Tables

ROWS = np.arange(40)


def check_slopes(model, value):
    rng = np.random.default_rng(1)
    for weight in model.weights:
        weight.value = weight.value + 0.05 * rng.standard_normal(weight.value.shape)  # now float64
    model.find_slopes(ROWS)
    for weight in model.weights:
        start, direction = weight.value, 1e-7 * rng.standard_normal(weight.value.shape)
        weight.value = start + direction
        higher = value()
        weight.value = start - direction
        rise = (higher - value()) / 2
        weight.value = start
        assert rise == pytest.approx((weight.slope * direction).sum(), rel=2e-3, abs=1e-13)


def densities(reals, classes):
    rng = np.random.default_rng(0)
    x, codes = rng.standard_normal((40, 3)), [np.arange(40) % size for size in classes]
    targets = Targets(x[:, :reals] + rng.standard_normal((40, reals)), codes)
    return _Densities(_Tables(x, targets, x[:, :2], ROWS), np.array([1, 0.5, 1]), rng)


def test_the_contrastive_slopes():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 40, 3))
    encoders = (_Encoder(side, np.array([1, 0.5, 1]), side[:, :2], rng) for side in (x, y))
    model = _Contrastive(*encoders, np.array([0.7, 0.4]))

    def value():
        logits = model.left(ROWS).swapaxes(1, 2) @ model.right(ROWS) - np.log(39)
        return (np.trace(logits, axis1=1, axis2=2).sum() - np.logaddexp(0, logits).sum()) / 40

    check_slopes(model, value)


@pytest.mark.parametrize(("reals", "classes"), [(3, []), (0, [3, 2]), (2, [4])])
def test_the_densities_slopes(reals, classes):
    model = densities(reals, classes)
    check_slopes(model, lambda: model.log_densities(ROWS).mean(1).sum())


def test_a_rows_own_score_is_the_ratio_of_its_densities():
    model, rng = densities(2, [4]), np.random.default_rng(1)
    for weight in model.weights:
        weight.value += 0.05 * rng.standard_normal(weight.value.shape)
    given, alone = model.log_densities(ROWS)
    scores = model.pair(model.left(ROWS), model.right(ROWS))
    assert scores.diagonal().numpy() == pytest.approx(given - alone, abs=2e-3)


@pytest.mark.parametrize(("rival", "steps"), [(0, 120), (50, 40)])
def test_only_a_clearly_losing_network_is_stopped(rival, steps):
    class Rising:
        weights, steps = (Weight(np.zeros(1)),), 0

        def find_slopes(self, rows):
            self.steps += 1

        def judge(self, rows):
            return self.steps / 100, np.full(len(rows), self.steps / 100)

    model, fold = Rising(), SimpleNamespace(train=np.arange(7000), validation=ROWS)
    train(model, fold, Schedule(batch=256, steps=120, rate=0.01, decay=0), np.random.default_rng(0), rival)
    assert model.steps == steps
