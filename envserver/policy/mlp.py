"""Multilayer perceptrons without torch, which spends more on dispatch than on a small one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.core import compiled

Floats = NDArray[np.float32]
Layers = list[tuple[Floats, Floats]]  # Each one's weight and bias, shaped as in torch.

_MOST_COMPILED_WEIGHTS = 64 * 128  # In one layer. For more, NumPy's BLAS is the quicker.


def suits_the_core(layers: Layers) -> bool:
    return bool(compiled) and is_small(layers)


def is_small(layers: Layers) -> bool:
    return all(weight.size <= _MOST_COMPILED_WEIGHTS for weight, _ in layers)


def compiled_or_numpy(layers: Layers, tanh: bool) -> NumpyMlp:
    """For `forward` alone. The result may be impossible to pickle."""
    kind: type[NumpyMlp] = compiled.Mlp if suits_the_core(layers) else NumpyMlp
    return kind(layers, tanh)


def row_by_row(layers: Layers, tanh: bool) -> Callable[[Floats, None], Floats]:
    """A `forward` in which no row depends on the size of its batch, as it does in BLAS."""
    mlp = compiled_or_numpy(layers, tanh)
    if type(mlp) is not NumpyMlp:
        return mlp.forward
    return lambda features, _: np.concatenate([mlp.forward(row[None], None) for row in features])


class NumpyMlp:
    """It keeps views of the weights. envserver/core/mlp_binding.h compiles its `forward`."""

    def __init__(self, layers: Layers, tanh: bool) -> None:
        self._layers = layers
        *self._hidden, self._last = [(weight.T, bias) for weight, bias in layers]
        self._tanh = tanh
        self._layer_inputs: list[Floats] = []  # Of the last `forward`.

    def forward(self, features: Floats, dropout: Any) -> Floats:
        layer_inputs, used = [features], 0
        for transposed, bias in self._hidden:
            units = features.dot(transposed)
            units += bias
            features = np.tanh(units, units) if self._tanh else np.maximum(units, 0, out=units)
            if dropout is not None:
                features *= np.asarray(dropout)[:, used : used + len(bias)]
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
