"""Teaches an encoder to name the class of every tile of a mosaic, by cross-entropy."""

from typing import Any

import torch
from torch import Tensor, nn

from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.known_mi.exemplars import Exemplars
from mi_ray.models.build import build_encoder
from mi_ray.models.encoder import Encoder
from mi_ray.runtime import Runtime, seeded
from mi_ray.training.loop import train
from mi_ray.training.schedule import rate_share
from mi_ray.training.stored_encoders import EncoderStore
from mi_ray.trial import TrialContext

TEST_BATCHES = 16


def features_of(encoder: Encoder, runtime: Runtime, mosaics: Tensor) -> Tensor:
    colour = mosaics.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
    with runtime.autocast():
        return encoder(colour).float()


class SourceClassifier(nn.Module):
    def __init__(self, encoder: Encoder, mosaics: Exemplars, runtime: Runtime) -> None:
        super().__init__()
        self.encoder, self.mosaics, self.runtime = encoder, mosaics, runtime
        self.head = nn.Linear(encoder.dim, mosaics.classes * mosaics.sources)

    def forward(self, count: int) -> tuple[Tensor, Tensor]:
        """Logits (count, classes, sources) for fresh mosaics, and their labels (count, sources)."""
        labels = self.mosaics.draw_labels(count)
        features = features_of(self.encoder, self.runtime, self.mosaics.show(labels))
        return self.head(features).unflatten(1, (self.mosaics.classes, -1)), labels


def trained_encoder(
    config: EstimatorTrial, mosaics: Exemplars, context: TrialContext
) -> tuple[Encoder, float]:
    """The frozen encoder at `encoder.layer`, and the share of tiles that its head names rightly.

    It is trained once for all trials that differ only in what they measure.
    """
    store = EncoderStore(context, config.versions())
    summary, _ = store.trained([1], lambda: _train(config, mosaics, context, store))
    with seeded(context.runtime.device, config.seed, "encoder"):
        encoder = build_encoder(config.encoder, config.data.side).to(context.runtime.device)
    store.load_into(encoder, 1)
    return encoder.eval(), summary["accuracy"]


def _train(
    config: EstimatorTrial, mosaics: Exemplars, context: TrialContext, store: EncoderStore
) -> dict[str, Any]:
    device, settings = context.runtime.device, config.classifier
    with seeded(device, config.seed, "encoder"):
        encoder = build_encoder(config.encoder, config.data.side).at_layer(None)
        model = SourceClassifier(encoder, mosaics, context.runtime).to(device)
    train(
        model,
        lambda _: nn.functional.cross_entropy(*model(settings.batch_size)),
        torch.optim.Adam(model.parameters(), settings.lr, fused=True),
        context,
        seed=config.seed,
        epochs=1,
        steps_per_epoch=settings.steps,
        lr_at=lambda step: settings.lr * rate_share(step, settings.steps, cosine=True),
    )
    with seeded(device, config.seed, "accuracy"), torch.no_grad():
        tests = (model(settings.batch_size) for _ in range(TEST_BATCHES))
        right = torch.cat([logits.argmax(1) == labels for logits, labels in tests])
    store.put(encoder, 1)
    return {"accuracy": float(right.float().mean())}
