"""The multilayer perceptrons of actor and critic.

At their usual sizes torch spends more on dispatch than on arithmetic, so each can also run in
NumPy, or in the compiled core.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from envserver.core import compiled

Floats = NDArray[np.float32]

_MOST_COMPILED_WEIGHTS = 64 * 128  # In one layer. For more, NumPy's BLAS is the quicker.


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
        return NumpyMlp(*self._views())

    def compiled_or_numpy(self) -> NumpyMlp:
        """Unlike `as_numpy`'s result, this may be impossible to pickle."""
        is_small = all(weight.numel() <= _MOST_COMPILED_WEIGHTS for weight, _ in self._weights)
        kind: type[NumpyMlp] = compiled.Mlp if compiled and is_small else NumpyMlp
        return kind(*self._views())

    def _views(self) -> tuple[list[tuple[Floats, Floats]], bool]:
        layers = [(w.detach().numpy(), b.detach().numpy()) for w, b in self._weights]
        return layers, self._activation is torch.tanh


class NumpyMlp:
    """Its weights are views of its Mlp's. envserver/core/mlp_binding.h is its compiled form."""

    def __init__(self, layers: list[tuple[Floats, Floats]], tanh: bool) -> None:
        self._layers = layers
        *self._hidden, self._last = [(weight.T, bias) for weight, bias in layers]
        self._tanh = tanh
        self._layer_inputs: list[Floats] = []  # Of the last `forward`.

    def forward(self, features: Floats, dropout: Tensor | None) -> Floats:
        layer_inputs, used = [features], 0
        for transposed, bias in self._hidden:
            units = features.dot(transposed)
            units += bias
            features = np.tanh(units, units) if self._tanh else np.maximum(units, 0, out=units)
            if dropout is not None:
                features *= dropout.numpy()[:, used : used + len(bias)]
                used += len(bias)
            layer_inputs.append(features)
        self._layer_inputs = layer_inputs
        transposed, bias = self._last
        outputs: Floats = features.dot(transposed) + bias
        return outputs

    def backward(self, gradient: NDArray[Any]) -> Floats:
        """From the last outputs' gradient, that of all weights and biases, as one vector.

        Call it once for a `forward`, and not after dropout.
        """
        found: list[Floats] = []
        ones = np.ones(len(gradient), np.float32)  # A product adds up columns quicker than `sum`.
        for depth in reversed(range(len(self._layers))):
            inputs = self._layer_inputs[depth]
            found[:0] = np.dot(gradient.T, inputs), np.dot(ones, gradient)
            if depth:
                gradient = np.dot(gradient, self._layers[depth][0])
                if self._tanh:
                    gradient *= np.subtract(1, np.square(inputs, out=inputs), out=inputs)
                else:
                    gradient *= inputs > 0
        return np.concatenate(found, axis=None)
