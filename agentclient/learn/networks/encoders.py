"""From a batch of images to features."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from envserver.policy.spaces import Input

IMAGE_FEATURES = 512


class NatureCnn(nn.Module):
    """The three convolutions and the dense layer of Mnih et al. (2015)."""

    def __init__(self, image: Input) -> None:
        super().__init__()
        channels, height, width = image.image_shape
        self.scale = image.scale
        self.convs = nn.ModuleList()
        for filters, size, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)]:
            self.convs.append(nn.Conv2d(channels, filters, size, stride))
            channels = filters
            height, width = (height - size) // stride + 1, (width - size) // stride + 1
        self.dense = nn.Linear(channels * height * width, IMAGE_FEATURES)

    def forward(self, images: Tensor) -> Tensor:
        first: Any
        first, *others = self.convs
        # Scaling the few weights costs nothing, where scaling the images is a pass over them all.
        weight = first.weight * self.scale
        features = functional.conv2d(images.float(), weight, first.bias, first.stride).relu_()
        for conv in others:
            features = conv(features).relu_()
        features = features.flatten(1)
        if features.is_cpu and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
            # oneDNN uses all of an AMD processor's instructions, and the usual MKL does not.
            return torch.relu(self.dense(features.to_mkldnn()).to_dense())
        return torch.relu(self.dense(features))


class ImageBuffer:
    """Turns one batch of images after another into floats, in the same memory.

    New memory for each would fragment the heap between the batches that a rollout keeps, and its
    page faults can take longer than the CNN.
    """

    def __init__(self, device: torch.device) -> None:
        self._floats = torch.empty(0, device=device)

    def convert(self, images: Tensor) -> Tensor:
        """It is good until the next call."""
        return self._floats.resize_(images.shape, memory_format=torch.channels_last).copy_(images)


def channels_last(images: Tensor) -> Tensor:
    """The same images, laid out in memory as convolutions are quickest on them."""
    return images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def take_rows(batch: Tensor, rows: Tensor) -> Tensor:
    """Images stay channels last."""
    if batch.ndim == 4:
        return batch.permute(0, 2, 3, 1).index_select(0, rows).permute(0, 3, 1, 2)
    return batch.index_select(0, rows)
