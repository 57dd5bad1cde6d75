"""The model: normaliser, image encoders, actor, critic and action head."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agentclient.learn.networks.architecture import Architecture
from agentclient.learn.networks.encoders import (
    IMAGE_FEATURES,
    ImageBuffer,
    NatureCnn,
    channels_last,
)
from agentclient.learn.networks.heads import Gaussian, make_head
from agentclient.learn.networks.mlp import Mlp
from agentclient.learn.networks.moments import Moments
from envserver.policy.mlp import Floats
from envserver.policy.network import Network
from envserver.policy.observations import Arrays, Normalization, normalizer


class Policy(nn.Module):
    """Actor and critic are separate MLPs. Only the image encoders serve both."""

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
        activation = architecture.activation
        self.actor = Mlp([features, *hidden, self.head.width], activation)
        self.critic = Mlp([features, *hidden, 1], activation) if architecture.critic else None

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

    def snapshot(self) -> Policy:
        """A copy on the CPU, which later updates leave alone."""
        return copy.deepcopy(self).cpu()

    def prepare(self, arrays: Arrays) -> list[Tensor]:
        """The networks' input."""
        return self._tensors([normalizer(self.normalization())(arrays[0]), *arrays[1:]])

    def _tensors(self, arrays: Arrays) -> list[Tensor]:
        vector, *images = (torch.from_numpy(each).to(self.device) for each in arrays)
        return [vector, *map(channels_last, images)]

    def acting(self, kept: list[Tensor] | None = None) -> Callable[[Arrays, Tensor | None], Floats]:
        """From observations and dropout to the actor's outputs, until the next update.

        A rollout gives `kept`. Features that took a CNN are added to it, so that the critic can use
        them too. Only without it can the function be pickled, or serve several threads.
        """
        normalize = normalizer(self.normalization())
        if self.device.type == "cpu" and not self.images:
            forward = (
                self.actor.as_numpy() if kept is None else self.actor.compiled_or_numpy()
            ).forward
            return lambda arrays, dropout: forward(normalize(arrays[0]), dropout)

        buffers = [ImageBuffer(self.device) for _ in self.images]

        @torch.no_grad()
        def act(arrays: Arrays, dropout: Tensor | None) -> Floats:
            vector, *images = self._tensors([normalize(arrays[0]), *arrays[1:]])
            if kept is not None:
                images = [*map(ImageBuffer.convert, buffers, images)]
            features = self.features([vector, *images])
            if kept is not None and self.images and self.critic:
                kept.append(features)
            return self.actor.forward(features, dropout).numpy(force=True)

        return act

    def network(self) -> Network | None:
        """For workers to act by until the next update, unless it has images."""
        if self.images:
            return None
        uses_masks = self.architecture.action_mask
        return Network(*self.actor.views(), self.normalization(), self.head.spread(), uses_masks)

    def normalization(self) -> Normalization | None:
        """By the moments as they are now."""
        if not self.architecture.normalize_observations:
            return None
        moments, inputs = self.observation_moments, self.architecture.inputs
        # One-hot columns stay as they are, or a rare choice would become a huge number.
        numbers = np.repeat(
            [each.kind == "numbers" for each in inputs], [each.width for each in inputs]
        )
        mean = np.where(numbers, moments.mean.numpy(force=True), 0).astype(np.float32)
        scale = np.where(numbers, moments.inverse_std().numpy(force=True), 1).astype(np.float32)
        return mean, scale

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
