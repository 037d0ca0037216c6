"""Watches a plain torch loop. Afterwards: mi-ray report results/watched

python plain_loop.py
"""

import torch
from sklearn.datasets import load_digits
from torch import nn

import mi_ray
from mi_ray.models.small_cnn import SmallCNN

torch.manual_seed(0)
pixels, digits = load_digits(return_X_y=True)
images, labels = torch.tensor(pixels / 16).float().view(-1, 1, 8, 8).repeat(1, 3, 1, 1), torch.tensor(digits)
train = torch.utils.data.TensorDataset(images[:1200], labels[:1200])
held_out = torch.utils.data.TensorDataset(images[1200:1500], labels[1200:1500])
test = torch.utils.data.TensorDataset(images[1500:], labels[1500:])

backbone, head = SmallCNN(), nn.Linear(256, 10)
optimizer = torch.optim.AdamW([*backbone.parameters(), *head.parameters()], 0.002)

# Give it your own split, so that it never tests on an image that the loop trains on.
monitor = mi_ray.Monitor({"train": train, "val": held_out, "test": test}, out="results/watched")
monitor(backbone, step=0)
for epoch in range(1, 6):
    for batch, targets in torch.utils.data.DataLoader(train, 64, shuffle=True):
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(backbone(batch)), targets).backward()
        optimizer.step()
    measures = monitor(backbone, step=epoch)
    print(f"epoch {epoch}: k-NN accuracy {measures['knn_accuracy']:.1%}, RankMe {measures['rankme']:.1f}")
