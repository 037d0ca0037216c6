import itertools
import math

import numpy as np
import pytest
import torch
from scipy import linalg, stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from mi_ray.config.measures import MEASURES, CriticConfig, MeasureConfig
from mi_ray.intervals import wilson
from mi_ray.metrics import geometry, spectrum
from mi_ray.metrics.features import Features
from mi_ray.metrics.measuring import measure_features
from mi_ray.metrics.neighbours import knn_accuracy
from mi_ray.metrics.probes import probe_accuracy
from mi_ray.mi.labels.logistic import PrincipalAxes, fit_logistic

SIZES = {"train": 300, "val": 100, "test": 120}


def make(change=lambda rows: rows, sizes=SIZES, width=8, shares=(0.5, 0.3, 0.2), apart=1.0):
    rng = np.random.default_rng(0)
    centres, mixing = apart * rng.normal(size=(len(shares), width)), rng.normal(size=(width, width))
    labels = {split: rng.choice(len(shares), size, p=shares) for split, size in sizes.items()}
    clean = {s: (centres[y] + rng.normal(size=(len(y), width))) @ mixing + 1 for s, y in labels.items()}
    views = {s: rows[:40, None] + rng.normal(size=(len(rows[:40]), 3, width)) for s, rows in clean.items()}
    return Features(
        {split: change(torch.tensor(rows)).float() for split, rows in clean.items()},
        {"label": labels},
        lambda split: change(torch.tensor(views[split])).float(),
        MeasureConfig(),
        CriticConfig(steps=10, batch_size=16),
    )


def unit(rows):
    rows = rows.double().numpy()
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


@pytest.mark.parametrize(("width", "inverse_penalty"), [(8, 0.01), (8, 10.0), (400, 0.1)])
def test_the_probe_finds_scikit_learn_s_optimum(width, inverse_penalty):
    features = make(width=width, apart=2 / width**0.5)
    axes, labels = PrincipalAxes.of(features.standard), features.labels["label"]["train"]
    weights = fit_logistic(axes, torch.tensor(labels), torch.zeros(3, len(axes.variances)), inverse_penalty)
    reference = LogisticRegression(C=inverse_penalty, tol=1e-8, max_iter=2000).fit(
        features.standard["train"], labels
    )
    ours = (axes.rows["test"] @ weights.T).softmax(1).numpy()
    assert np.abs(ours - reference.predict_proba(features.standard["test"])).mean() < 0.01


def test_balanced_accuracy_shows_what_95_to_5_hides():
    row = probe_accuracy(make(shares=(0.95, 0.05), apart=0), "label")
    assert row["accuracy"] > 0.9 and row["balanced_accuracy"] < 0.6
    assert wilson(0.8, 50) == pytest.approx(stats.binomtest(40, 50).proportion_ci(method="wilson"), abs=1e-4)


def test_knn_matches_scikit_learn():
    features = make(apart=0.5)
    labels = features.labels["label"]
    model = KNeighborsClassifier(20, metric="cosine", weights=lambda distance: np.exp(-distance / 0.07))
    expected = model.fit(features.clean["train"], labels["train"]).score(
        features.clean["test"], labels["test"]
    )
    assert knn_accuracy(features, "label")["knn_accuracy"] == pytest.approx(expected)


def test_geometry_matches_loops_over_pairs():
    features = make()
    rows, labels = unit(features.clean["test"]), features.labels["label"]["test"]
    pairs = list(itertools.combinations(range(len(rows)), 2))
    uniformity = math.log(np.mean([math.exp(-2 * np.sum((rows[i] - rows[j]) ** 2)) for i, j in pairs]))
    tolerance = np.mean([rows[i] @ rows[j] for i, j in pairs if labels[i] == labels[j]])
    views = unit(features.make_views("test"))
    alignment = np.mean(
        [np.sum((u - v) ** 2) for image in views for u, v in itertools.combinations(image, 2)]
    )
    assert geometry.uniformity(features)["uniformity"] == pytest.approx(uniformity, abs=1e-5)
    assert geometry.tolerance(features, "label")["tolerance"] == pytest.approx(tolerance, abs=1e-5)
    assert geometry.alignment(features)["alignment"] == pytest.approx(alignment, abs=1e-5)


def test_cka_matches_song_s_unbiased_hsic():
    def hsic(x, y):
        n, (a, b) = len(x), (gram - np.diag(np.diag(gram)) for gram in (x @ x.T, y @ y.T))
        return np.trace(a @ b) + a.sum() * b.sum() / (n - 1) / (n - 2) - 2 * (a @ b).sum() / (n - 2)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 200, 5))
    y = x + rng.normal(size=x.shape)
    expected = sum(map(hsic, x, y)) / math.sqrt(sum(map(hsic, x, x)) * sum(map(hsic, y, y)))
    assert geometry.minibatch_cka(*(torch.tensor(z).flatten(0, 1) for z in (x, y))) == pytest.approx(expected)
    large = SIZES | {"test": 2000}
    assert geometry.linear_cka(make(sizes=large, apart=30), "label")["linear_cka"] > 0.99
    assert abs(geometry.linear_cka(make(sizes=large, apart=0), "label")["linear_cka"]) < 0.02


def test_ranks_match_scipy():
    features = make()
    rankme = math.exp(stats.entropy(linalg.svdvals(features.clean["test"].double())))
    views = features.make_views("train").double().numpy()
    within = np.mean([np.cov(image.T) for image in views], axis=0)
    lidar = math.exp(stats.entropy(linalg.eigvalsh(np.cov(views.mean(1).T), within)))
    assert spectrum.rankme(features)["rankme"] == pytest.approx(rankme, rel=1e-6)
    assert spectrum.lidar(features)["lidar"] == pytest.approx(lidar, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "collapsed"),
    [
        (lambda x: x, False),
        (lambda x: x * 0, True),
        (lambda x: x * 1e-5 + 1, True),
        (lambda x: x[..., [0] * 8], True),
    ],
)
def test_collapse_is_flagged_and_breaks_no_measure(change, collapsed):
    (row,) = measure_features(make(change))
    assert row["collapsed"] is collapsed and 0 <= row["accuracy"] <= 1


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e8, 1e-6])
def test_no_measure_depends_on_scale(scale):
    (plain,), (scaled,) = measure_features(make()), measure_features(make(lambda rows: rows * scale))
    for name in (column for one in MEASURES.values() if "class" in one.label_kinds for column in one.columns):
        assert scaled[name] == pytest.approx(plain[name], rel=0.01, abs=0.01), name


def test_a_handful_of_images_gives_what_can_be_measured_and_says_what_cannot():
    features = make(sizes={"train": 7, "val": 1, "test": 2})
    (row,) = measure_features(features)
    assert "knn_accuracy" in row and "mi_class_bits" not in row
    assert any(warning.startswith("mi_class is not measured") for warning in features.warnings)
