"""lightly's SimCLR on Lightning as a trial, beside mi-ray's own. Needs `pip install lightly lightning`.

python lightly_loop.py [IMAGES]
"""

import sys

import lightning
import torch
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from lightly.utils.scheduler import CosineWarmupScheduler
from torchvision.transforms.v2.functional import to_pil_image

import mi_ray
from mi_ray.models.small_cnn import SmallCNN


class SimCLR(lightning.LightningModule):
    def __init__(self, temperature):
        super().__init__()
        self.backbone, self.head = SmallCNN(), SimCLRProjectionHead(256, 256, 128)
        self.criterion = NTXentLoss(temperature)

    def training_step(self, views):
        return self.criterion(*(self.head(self.backbone(view)) for view in views))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.005, weight_decay=1e-4)
        steps = self.trainer.estimated_stepping_batches
        schedule = CosineWarmupScheduler(optimizer, steps // 20, steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def train(data, seed, epochs=10, temperature=0.2):
    # Without `normalize`, because the network that is returned must take images in [0, 1].
    transform = SimCLRTransform(32, cj_strength=0.5, min_scale=0.2, gaussian_blur=0, normalize=None)

    def collate(items):
        pairs = [transform(to_pil_image(image)) for image, _label in items]
        return [torch.stack(side) for side in zip(*pairs, strict=True)]

    model = SimCLR(temperature)
    loader = torch.utils.data.DataLoader(data, 64, shuffle=True, drop_last=True, collate_fn=collate)
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    lightning.Trainer(max_epochs=epochs, devices=1, **quiet).fit(model, loader)
    return model.backbone


if __name__ == "__main__":
    data = {"name": "images", "path": sys.argv[1], "size": 32} if sys.argv[1:] else {"name": "digits"}
    base = {"data": data, "train.epochs": 3, "measure.only": "probe,knn"}  # `train` gets these epochs too
    table = mi_ray.Sweep("lightly", base, {"method.name": ["simclr", train]}).run()
    print(table[["method.name", "accuracy", "knn_accuracy", "seconds"]])
