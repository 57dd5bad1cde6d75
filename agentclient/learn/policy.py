"""The model: normaliser, image encoders, actor, critic and action head."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from agentclient.learn.architecture import Architecture
from agentclient.learn.encoders import IMAGE_FEATURES, Arrays, NatureCnn
from agentclient.learn.heads import Gaussian, make_head
from agentclient.learn.moments import CLIP, Moments


class Tower(nn.ModuleList):
    """A multilayer perceptron."""

    def __init__(self, sizes: Sequence[int], activation: Callable[[Tensor], Tensor]) -> None:
        layers = [nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
        super().__init__(layers)
        self._activation = activation
        self._hidden = list(sizes[1:-1])
        # At these sizes, calling each layer as a module would cost more than its arithmetic.
        self._weights = [(layer.weight, layer.bias) for layer in layers]

    def forward(self, features: Tensor, dropout: Tensor | None = None) -> Tensor:
        masks = None if dropout is None else dropout.split_with_sizes(self._hidden, 1)
        for depth, (weight, bias) in enumerate(self._weights[:-1]):
            features = self._activation(functional.linear(features, weight, bias))
            if masks:
                features = features * masks[depth]
        return functional.linear(features, *self._weights[-1])


class Policy(nn.Module):
    """Actor and critic are separate towers. Only the image encoders serve both."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        inputs, hidden = architecture.inputs, architecture.hidden
        width = sum(each.width for each in inputs)
        self.observation_moments = Moments(width)
        self.return_moments = Moments(1)
        self.images = nn.ModuleList(NatureCnn(each) for each in inputs if each.kind == "image")
        self.head = make_head(architecture.output)
        features = width + IMAGE_FEATURES * len(self.images)
        activation = torch.tanh if architecture.activation == "tanh" else torch.relu
        self.actor = Tower([features, *hidden, self.head.width], activation)
        self.critic = Tower([features, *hidden, 1], activation) if architecture.critic else None

    @property
    def device(self) -> torch.device:
        return self.return_moments.count.device

    @torch.no_grad()
    def initialize(self, init: str, log_std: float, generator: torch.Generator) -> None:
        gains = {self.actor[-1]: 0.01} | ({self.critic[-1]: 1.0} if self.critic else {})
        for layer in self.modules():
            if not isinstance(layer, nn.Linear | nn.Conv2d) or layer.bias is None:
                continue
            if init == "orthogonal":
                gain: Any = gains.get(layer, math.sqrt(2))
                nn.init.orthogonal_(layer.weight, gain, generator)
                layer.bias.zero_()
            else:  # As torch itself does.
                bound = layer.weight[0].numel() ** -0.5
                layer.weight.uniform_(-bound, bound, generator=generator)
                layer.bias.uniform_(-bound, bound, generator=generator)
        if isinstance(self.head, Gaussian):
            self.head.log_std.fill_(log_std)

    def preparer(self) -> Callable[[Arrays], list[Tensor]]:
        """Turns arrays into the networks' input, normalised by the moments as they are now."""
        device = self.device
        mean, inverse_std = self._normalization()
        normalize = self.architecture.normalize_observations

        def prepare(arrays: Arrays) -> list[Tensor]:
            if normalize:
                vector = np.minimum(np.maximum((arrays[0] - mean) * inverse_std, -CLIP), CLIP)
                arrays = [vector, *arrays[1:]]
            tensors = [torch.from_numpy(array) for array in arrays]
            return tensors if device.type == "cpu" else [each.to(device) for each in tensors]

        return prepare

    def _normalization(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        moments, inputs = self.observation_moments, self.architecture.inputs
        # One-hot columns stay as they are, or a rare choice would become a huge number.
        numbers = np.repeat(
            [each.kind == "numbers" for each in inputs], [each.width for each in inputs]
        )
        mean = np.where(numbers, moments.mean.numpy(force=True), 0)
        inverse_std = np.where(numbers, moments.inverse_std().numpy(force=True), 1)
        return mean.astype(np.float32), inverse_std.astype(np.float32)

    def features(self, observations: Sequence[Tensor]) -> Tensor:
        vector, *images = observations
        if not images:
            return vector
        return torch.cat(
            [vector, *(cnn(image) for cnn, image in zip(self.images, images, strict=True))], 1
        )

    def values(self, features: Tensor) -> Tensor:
        assert self.critic is not None
        return self.critic.forward(features).squeeze(1)

    def dropout_masks(self, count: int, generator: torch.Generator) -> Tensor | None:
        """Drawn when acting and kept, so that the update sees the very network that acted."""
        rate = self.architecture.dropout
        if not rate or not self.architecture.hidden:
            return None
        kept = torch.rand(count, sum(self.architecture.hidden), generator=generator) >= rate
        return (kept / (1 - rate)).to(self.device)
