"""The multilayer perceptrons of actor and critic."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from envserver.policy.mlp import Layers, NumpyMlp, compiled_or_numpy


class Mlp(nn.ModuleList):
    def __init__(self, sizes: Sequence[int], activation: str) -> None:
        layers = [nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
        super().__init__(layers)
        self._activation = torch.tanh if activation == "tanh" else torch.relu
        self._hidden = list(sizes[1:-1])
        self._weights = [(layer.weight, layer.bias) for layer in layers]

    def forward(self, features: Tensor, dropout: Tensor | None = None) -> Tensor:
        """`dropout` has a factor for each hidden unit, one layer after another."""
        masks = None if dropout is None else dropout.split_with_sizes(self._hidden, 1)
        for depth, (weight, bias) in enumerate(self._weights[:-1]):
            features = self._activation(functional.linear(features, weight, bias))
            if masks:
                features = features * masks[depth]
        return functional.linear(features, *self._weights[-1])

    def infer(self, features: Tensor, dropout: Tensor | None = None) -> Tensor:
        """`forward` without a gradient, outside torch where that is quicker."""
        if features.is_cpu and self._hidden and torch.get_num_threads() == 1:
            return torch.from_numpy(self.compiled_or_numpy().forward(features.numpy(), dropout))
        return self.forward(features, dropout).detach()

    def as_numpy(self) -> NumpyMlp:
        return NumpyMlp(*self.views())

    def compiled_or_numpy(self) -> NumpyMlp:
        return compiled_or_numpy(*self.views())

    def views(self) -> tuple[Layers, bool]:
        """Its layers, which are copies if it is on a GPU, and whether its activation is tanh."""
        layers = [(w.numpy(force=True), b.numpy(force=True)) for w, b in self._weights]
        return layers, self._activation is torch.tanh
