"""From a batch of observations to features: one vector, and a CNN for each image."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agentclient.learn.networks.architecture import Input

IMAGE_FEATURES = 512

# A batch as the networks take it: the float32 vector first, then each image, channels first and in
# its own dtype, so that a rollout of bytes stays bytes.
Arrays = list[NDArray[Any]]


def to_arrays(inputs: list[Input], observations: Any, count: int) -> Arrays:
    only = inputs[0]
    if len(inputs) == 1 and not only.path and only.kind == "numbers" and only.scale == 1:
        return [np.asarray(observations, np.float32).reshape(count, -1)]  # The usual case, quickly.
    return leaves_to_arrays(inputs, [np.asarray(each.pick(observations)) for each in inputs], count)


def leaves_to_arrays(inputs: list[Input], leaves: list[NDArray[Any]], count: int) -> Arrays:
    columns, images = [], []
    for each, leaf in zip(inputs, leaves, strict=True):
        if each.kind == "image":
            leaf = np.moveaxis(leaf, -1, -3) if each.channels_last else leaf
            images.append(leaf.reshape(count, *each.image_shape))
        elif each.kind == "choices":
            columns.append(_one_hot(each, leaf.reshape(count, -1)))
        else:
            numbers = leaf.reshape(count, each.width).astype(np.float32, copy=False)
            columns.append(numbers if each.scale == 1 else numbers * np.float32(each.scale))
    if len(columns) == 1:
        return [columns[0], *images]
    return [np.concatenate([np.empty((count, 0), np.float32), *columns], axis=1), *images]


def _one_hot(each: Input, choices: NDArray[Any]) -> NDArray[np.float32]:
    index = choices.astype(np.int64) - each.starts
    inside = (index >= 0) & (index < each.counts)  # A choice outside its space lights nothing.
    hot = np.zeros((len(index), each.width), np.float32)
    hot[inside.nonzero()[0], (index + np.cumsum(each.counts) - each.counts)[inside]] = 1
    return hot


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
