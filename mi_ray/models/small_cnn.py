"""The default encoder: small enough to train on one core in seconds."""

from torch import Tensor, nn


class SmallCNN(nn.Module):
    """Four convolutions, pooled to a 2×2 grid so that the features can hold position."""

    def __init__(self, width: float = 1.0) -> None:
        super().__init__()
        channels = [3, *(round(count * width) for count in (16, 32, 64, 64))]
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(
                    nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
                    nn.BatchNorm2d(outputs),
                    nn.ReLU(inplace=True),
                )
                for inputs, outputs, stride in zip(channels, channels[1:], (2, 2, 2, 1), strict=False)
            )
        )
        self.pool = nn.AdaptiveAvgPool2d(2)
        self.num_features = 4 * channels[-1]

    def forward(self, images: Tensor) -> Tensor:
        # Flattened with channels last first, so that the gradient comes back in the blocks' own layout.
        cells = self.pool(self.blocks(images)).permute(0, 2, 3, 1).flatten(1)
        return cells.unflatten(1, (4, -1)).mT.flatten(1)
