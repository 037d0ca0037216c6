"""Serves images a batch at a time, and draws same-class partners."""

import numpy as np
import torch
from torch import Tensor

from mi_ray.runtime import Runtime


def sent_to(device: torch.device, tensor: Tensor) -> Tensor:
    """A copy from unpinned memory would wait for all that a GPU has queued."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class ImageBatches:
    """Some rows of an image array: held on the device if they fit, else read from the memory map."""

    def __init__(self, images: np.ndarray, rows: np.ndarray, runtime: Runtime) -> None:
        self.device = runtime.device
        self._images, self._rows = images, rows
        self._resident: Tensor | None = None
        if len(rows) * images[0].nbytes <= runtime.room_for_images:
            self._resident = torch.from_numpy(np.asarray(images[rows])).to(self.device)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def index_device(self) -> torch.device:
        """Where to draw indices, so that using them never waits for the GPU."""
        return torch.device("cpu") if self._resident is None else self.device

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Float images in [0, 1], (N, 3, side, side), channels last in memory."""
        if self._resident is not None:
            pixels = self._resident.index_select(0, indices)
        else:
            rows = self._rows[indices.numpy()]
            pixels = sent_to(self.device, torch.from_numpy(np.asarray(self._images[rows])))
        return pixels.permute(0, 3, 1, 2).float().div_(255)


class SameClassPairs:
    """Pairs an item with another of its class, never with itself. An unlabelled item (−1) is in no pair."""

    def __init__(self, labels: np.ndarray, device: torch.device) -> None:
        labels = labels + 1  # the unlabelled come first, as class 0
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels)
        starts = (np.cumsum(counts) - counts)[labels]
        self.pairable = torch.from_numpy(np.flatnonzero((counts[labels] > 1) & (labels > 0))).to(device)
        self._order = torch.from_numpy(order).to(device)
        # Per item: where its class starts in `order`, its place in the class, and the class's size.
        self._place = torch.from_numpy(np.stack([starts, np.argsort(order) - starts, counts[labels]])).to(
            device
        )

    def partners(self, items: Tensor) -> Tensor:
        start, place, count = self._place[:, items]
        shift = torch.randint(2**62, items.shape, device=items.device) % (count - 1)
        return self._order[start + (place + 1 + shift) % count]
