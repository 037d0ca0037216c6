"""Each `compile` key reaches torch's compiler and keeps the numbers. Tracing alone stands in for its slow backend."""

import pytest
import torch

from mi_ray.config.resolve import resolve_config
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES

IMAGES = {
    "data": {"size": 16, "n_train": 32, "n_val": 16, "n_test": 16},
    "train.epochs": 1,
    "train.batch_size": 16,
}
CASES = {
    "encoder": ("train.compile", "train_loss", IMAGES | {"measure.only": "rankme"}),
    "encoder dino": (
        "train.compile",
        "train_loss",
        IMAGES | {"measure.only": "rankme", "method.name": "dino"},
    ),
    "bit_masking": ("train.compile", "final_loss_nats", IMAGES | {"network.channels": 4, "mask.games": 10}),
    "estimator": ("critic.compile", "mi_bits", {"staircase": {"bits": [1], "steps": 4}, "critic.width": 8}),
}


@pytest.mark.slow
@pytest.mark.parametrize("trainable", CASES)
def test_a_compiled_step_is_one_graph_with_the_same_numbers(trainable, monkeypatch):
    (key, column, settings), (kind, run) = CASES[trainable], map(resolve, TRAINABLES[trainable.split()[0]])
    compile_for_real, graphs = torch.compile, []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda step, mode: compile_for_real(step, backend=backend))
    monkeypatch.setattr("mi_ray.bits.training.VALIDATION_GAMES", 10)
    plain, compiled = (
        run(resolve_config(kind, settings | {key: on})).rows[0][column] for on in (False, True)
    )
    assert len(graphs) == 1
    assert compiled == pytest.approx(plain, abs=1e-3)
