"""A Lightning callback that logs a monitor's measures to the trainer's own logger. Needs `pip install lightning`.

python lightning_callback.py
"""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn

import mi_ray
from mi_ray.models.small_cnn import SmallCNN


class Watch(lightning.Callback):
    def __init__(self, data, out):
        self.data, self.out, self.monitor = data, out, None

    def on_train_epoch_end(self, trainer, model):
        if trainer.is_global_zero:  # one rank measures; the monitor calls no collective
            self.monitor = self.monitor or mi_ray.Monitor(self.data, out=self.out)
            measures = self.monitor(model.backbone, step=trainer.current_epoch + 1)
            model.log_dict({f"mi_ray/{name}": value for name, value in measures.items()}, rank_zero_only=True)


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = SmallCNN(), nn.Linear(256, 10)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.head(self.backbone(batch[0])), batch[1])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 0.002)


if __name__ == "__main__":
    lightning.seed_everything(0)
    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor(pixels / 16).float().view(-1, 1, 8, 8).repeat(1, 3, 1, 1)
    train, test = torch.utils.data.random_split(
        torch.utils.data.TensorDataset(images, torch.tensor(digits)), [0.8, 0.2]
    )
    trainer = lightning.Trainer(
        max_epochs=5,
        logger=lightning.pytorch.loggers.CSVLogger("results"),  # or TensorBoard, W&B, MLflow
        callbacks=[Watch({"train": train, "test": test}, "results/watched-lightning")],
        enable_checkpointing=False,
    )
    trainer.fit(Classifier(), torch.utils.data.DataLoader(train, 64, shuffle=True))
