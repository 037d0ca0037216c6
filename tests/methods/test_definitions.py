"""Each method's loss against a slow twin, written from its paper. benchmarks/method_losses.py has lightly's."""

import math

import pytest
import torch
from torch import nn

from mi_ray.methods import Teacher
from mi_ray.methods.configs import METHODS
from mi_ray.plugins import resolve

K, D = 6, 5


def built(name, **arguments):
    """Without a head, so that the views are the loss's own input."""
    torch.manual_seed(0)
    method = resolve(METHODS[name][0])(nn.Linear(D, D), D, head_layers=0, **arguments).double()
    with torch.no_grad():
        method.backbone.weight.add_(torch.randn(D, D) / 3)  # the student leaves its teacher
    return method


def cos(a, b):
    return a @ b / (a.norm() * b.norm())


def mean(terms):
    terms = list(terms)
    return sum(terms) / len(terms)


def picked(anchor, positive, candidates, temperature):
    weights = [(cos(anchor, other) / temperature).exp() for other in candidates]
    return -((cos(anchor, positive) / temperature).exp() / sum(weights)).log()


def simclr(method, views, labels):
    z = [row for view in views for row in method.backbone(view)]
    return mean(picked(z[i], z[i - K], z[:i] + z[i + 1 :], 0.2) for i in range(2 * K))


def supcon(method, views, labels):
    z = [row for view in views for row in method.backbone(view)]

    def positives(i):
        same = [j for j in range(2 * K) if j % K == i % K or labels[j % K] == labels[i % K] >= 0]
        return [z[j] for j in same if j != i]

    return mean(mean(picked(z[i], p, z[:i] + z[i + 1 :], 0.1) for p in positives(i)) for i in range(2 * K))


def moco(method, views, labels):
    pairs = [zip(method.backbone(a), method.teacher(b), strict=True) for a, b in (views, views[::-1])]
    return mean(picked(query, key, [key, *method.queue], 0.2) for side in pairs for query, key in side)


def predictions(method, views):
    return method.predictor(method.backbone(torch.cat(views))).chunk(2)


def byol(method, views, labels):
    sides = zip(predictions(method, views), map(method.teacher, views[::-1]), strict=True)
    return sum(
        mean((p / p.norm() - t / t.norm()).square().sum() for p, t in zip(*s, strict=True)) for s in sides
    )


def simsiam(method, views, labels):
    sides = zip(predictions(method, views), map(method.backbone, views[::-1]), strict=True)
    return mean(-cos(p, z.detach()) for side in sides for p, z in zip(*side, strict=True))


def barlow_twins(method, views, labels):
    a, b = ((z - z.mean(0)) / (z.var(0, correction=0) + 1e-5).sqrt() for z in map(method.backbone, views))
    c = {(i, j): (a[:, i] * b[:, j]).mean() for i in range(D) for j in range(D)}
    weight = method.config.redundancy
    return 0.1 * sum((1 - value) ** 2 if i == j else weight * value**2 for (i, j), value in c.items())


def vicreg(method, views, labels):
    a, b = map(method.backbone, views)
    loss = 25 * (a - b).square().mean()
    for z in (a, b):
        loss = loss + 25 / 2 * mean((1 - (z[:, i].var() + 1e-4).sqrt()).clamp(min=0) for i in range(D))
        loss = loss + sum(z.T.cov()[i, j] ** 2 for i in range(D) for j in range(D) if i != j) / D
    return loss


def dino(method, views, labels):
    def chances(z, prototypes, centre, temperature):
        weights = ((torch.stack([cos(z, each) for each in prototypes.weight]) - centre) / temperature).exp()
        return weights / weights.sum()

    slow_backbone, _, slow_prototypes = method.teacher.network
    return mean(
        -chances(t, slow_prototypes, method.centre, method.config.teacher_temperature)
        @ chances(s, method.prototypes, 0, 0.1).log()
        for a, b in (views, views[::-1])
        for s, t in zip(method.backbone(a), slow_backbone(b), strict=True)
    )


@pytest.mark.parametrize("twin", [simclr, supcon, moco, byol, simsiam, barlow_twins, vicreg, dino])
def test_value_and_gradient_match_the_definition(twin):
    arguments = {"moco": {"queue": 8}, "dino": {"prototypes": 7}}.get(twin.__name__, {})
    method, labels = built(twin.__name__, **arguments), torch.tensor([0, 0, 1, -1, -1, 1])
    views = list(torch.randn(2, K, D).double())
    with torch.no_grad():  # one step first, which moves the teacher, the queue and the centre
        method(views, labels)
        method.after_step(0.5)
    output = method(views, labels)
    ours, theirs = output["loss"] if isinstance(output, dict) else output, twin(method, views, labels)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    gradients = [torch.autograd.grad(loss, method.backbone.weight) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


def test_the_queue_holds_the_newest_keys():
    method, keys = built("moco", queue=8), []
    for _ in range(2):
        method(views := list(torch.randn(2, K, D).double()), None)
        keys.insert(0, nn.functional.normalize(method.teacher(views[1]), dim=1))
        method.after_step(0.5)
    torch.testing.assert_close(method.queue, torch.cat(keys)[:8])


def test_dino_s_centre_trails_the_teacher_and_its_prototypes_wait():
    method, views = built("dino", prototypes=7, frozen_prototypes=0.1), list(torch.randn(2, K, D).double())
    for progress, learns in ((0.05, False), (0.1, True)):
        method.before_step(progress)
        (gradient,) = torch.autograd.grad(method(views, None)["loss"], method.prototypes.weight)
        assert gradient.any() == learns
    expected = 0.1 * method.teacher(torch.cat(views)).mean(0)
    method.after_step(0.1)
    torch.testing.assert_close(method.centre, expected)


def test_a_teacher_s_momentum_follows_a_cosine():
    student = nn.Linear(1, 1, bias=False).requires_grad_(False)
    student.weight.fill_(0)
    teacher = Teacher(student, momentum=0.9, final_momentum=1.0)
    student.weight.fill_(1)
    teacher.update(0.25)
    assert teacher(torch.ones(1)).item() == pytest.approx(0.1 * (1 + math.cos(math.pi / 4)) / 2)
