"""A whole training loop in plain torch as a trial: RotNet (Gidaris et al. 2018) tells how an image was turned.

python plain_loop.py [IMAGES]
"""

import sys

import torch
from torch import nn

import mi_ray


def network(width=32):
    layers = []
    for inputs, outputs in [(3, width), (width, 2 * width), (2 * width, 2 * width)]:
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten())


def train(data, seed, device, epochs=3, lr=0.003):
    backbone = network()
    model = nn.Sequential(backbone, nn.Linear(256, 4)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr)
    for _ in range(epochs):
        for images, _labels in torch.utils.data.DataLoader(data, 32, shuffle=True):
            turned = torch.cat([images.rot90(turns, (2, 3)) for turns in range(4)]).to(device)
            turns = torch.arange(4, device=device).repeat_interleave(len(images))
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(turned), turns).backward()
            optimizer.step()
    return backbone


if __name__ == "__main__":
    data = {"name": "images", "path": sys.argv[1], "size": 32} if sys.argv[1:] else {"name": "digits"}
    # `encoder.name` names the untrained control; a loop of your own has none without it.
    base = {"data": data, "method.name": train, "encoder.name": network, "measure.only": "probe,knn"}
    table = mi_ray.Sweep("rotation", base, {"method.lr": [0.001, 0.003]}, control=True).run()
    print(table[["control", "method.lr", "accuracy", "knn_accuracy"]])
