"""An encoder describes an image in bits; a distinguisher picks that image out of k candidates."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mi_ray.config.bit_trial import GameNetwork

EMBEDDING, WIDTH, HEADS, FEED_FORWARD, BLOCKS = 128, 192, 3, 64, 2


class ImageNetwork(nn.Module):
    """Three unpadded convolutions and a linear layer."""

    def __init__(self, side: int, channels: int, outputs: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, stride in ((3, 1), (channels, 2), (channels, 2)):
            layers += [nn.Conv2d(inputs, channels, 3, stride), nn.ReLU(inplace=True)]
            side = (side - 3) // stride + 1
        self.convolutions = nn.Sequential(*layers)
        self.output = nn.Linear(channels * side**2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        # Without padding, centring only moves the first layer's biases, but training starts much sooner.
        maps = self.convolutions((images - 0.5) * 4)
        return self.output(maps.permute(0, 2, 3, 1).flatten(1))


class Channel(nn.Module):
    """Noisy and soft in training, which pushes the logits away from 0; exact bits afterwards."""

    def __init__(self, noise: float, sharpness: float) -> None:
        super().__init__()
        self.noise, self.sharpness = noise, sharpness

    def forward(self, logits: Tensor) -> Tensor:
        if self.training:
            return torch.sigmoid(self.sharpness * (logits + self.noise * torch.randn_like(logits)))
        return (logits > 0).to(logits.dtype)


class Distinguisher(nn.Module):
    """A transformer across a game's candidates. It has no positions, so their order cannot matter."""

    def __init__(self, code_length: int, dropout: float) -> None:
        super().__init__()
        self.join = nn.Linear(EMBEDDING + code_length, WIDTH)
        blocks = [
            nn.TransformerEncoderLayer(WIDTH, HEADS, FEED_FORWARD, dropout, batch_first=True)
            for _ in range(BLOCKS)
        ]
        for block in blocks:
            block.dropout.p = 0.0  # the published block has none inside its feed-forward layer
        self.blocks = nn.Sequential(*blocks)
        self.score = nn.Linear(WIDTH, 1)

    def forward(self, messages: Tensor, candidates: Tensor) -> Tensor:
        """Messages (games, bits) and embedded candidates (games, k, 128) to scores (games, k)."""
        # The same as appending the message to each candidate, without multiplying it k times.
        for_candidate, for_message = self.join.weight.split([EMBEDDING, messages.shape[1]], dim=1)
        message = F.linear(2 * messages - 1, for_message, self.join.bias)
        tokens = F.relu(F.linear(candidates, for_candidate) + message[:, None])
        return self.score(self.blocks(tokens)).squeeze(2)


def draw_candidates(targets: Tensor, count: int, k: int) -> Tensor:
    """(games, k) distinct indices below `count`: each game's target, then others at random."""
    steps = torch.rand(len(targets), count - 1, device=targets.device).topk(k - 1).indices + 1
    return torch.cat([targets[:, None], (targets[:, None] + steps) % count], dim=1)


class Game(nn.Module):
    def __init__(self, code_length: int, side: int, network: GameNetwork) -> None:
        super().__init__()
        self.encoder = ImageNetwork(side, network.channels, code_length)
        self.channel = Channel(network.noise, network.sharpness)
        self.embedder = ImageNetwork(side, network.channels, EMBEDDING)
        self.distinguisher = Distinguisher(code_length, network.dropout)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)  # Keras's defaults, which the authors used
                nn.init.zeros_(layer.bias)

    def loss(self, described: Tensor, shown: Tensor, k: int, games_per_image: int = 1) -> Tensor:
        """Cross-entropy in nats, from two views of a batch. Each view is embedded once for all games."""
        count = len(described)
        targets = torch.arange(count, device=described.device).repeat(games_per_image)
        messages = self.channel(self.encoder(described).repeat(games_per_image, 1))
        # `embedding` is indexing whose gradient is summed in the same order every time.
        candidates = F.embedding(draw_candidates(targets, count, k), self.embedder(shown))
        return -self.distinguisher(messages, candidates).float().log_softmax(1)[:, 0].mean()
