"""Writes the files that the manual's first commands read, into `sample/`. Nothing is downloaded.

python examples/sample_files.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

from mi_ray.models.small_cnn import SmallCNN

TRAINING_ROWS, MEAN, DEVIATION = 1200, 0.3, 0.35
sample = Path("sample")
(sample / "checkpoints").mkdir(parents=True, exist_ok=True)

# Four pairs of columns with a correlation of 1/√2 share half a bit each.
x, noise = np.random.default_rng(0).standard_normal((2, 2000, 4))
np.save(sample / "x.npy", x)
np.save(sample / "y.npy", x + noise)

# scikit-learn's handwritten digits, as a table of 64 features and as class folders.
pixels, digits = load_digits(return_X_y=True)
pd.DataFrame(pixels).add_prefix("f").assign(digit=digits).to_csv(sample / "digits.csv", index=False)
pictures = (pixels * 15).astype(np.uint8).reshape(-1, 8, 8)
for row, (picture, digit) in enumerate(zip(pictures, digits, strict=True)):
    folder = sample / "images" / ("train" if row < TRAINING_ROWS else "test") / str(digit)
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(folder / f"{row}.png")

# Checkpoints of a classifier's backbone, as any training script would save them.
torch.manual_seed(0)
images = torch.tensor((pictures[:TRAINING_ROWS, None] / 255 - MEAN) / DEVIATION).float().repeat(1, 3, 1, 1)
backbone, head = SmallCNN(), nn.Linear(256, 10)
optimizer = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], 0.002)
for step in range(1, 201):
    rows = torch.randint(TRAINING_ROWS, (64,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(head(backbone(images[rows])), torch.tensor(digits)[rows]).backward()
    optimizer.step()
    if step in (2, 50, 200):
        saved = {"state_dict": backbone.state_dict(), "mean": [MEAN] * 3, "std": [DEVIATION] * 3}
        torch.save(saved, sample / "checkpoints" / f"step-{step}.pt")
