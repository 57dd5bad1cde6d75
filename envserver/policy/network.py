"""One of our policies without images, as the plain data that a worker acts by."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from envserver.policy.errors import RunError
from envserver.policy.mlp import Floats, Layers
from envserver.policy.observations import Normalization
from envserver.policy.spaces import Input, Output


class Network(NamedTuple):
    """It travels as a list of these, in this order."""

    layers: Layers
    tanh: bool  # Or else ReLU.
    normalization: Normalization | None
    spread: Floats | None  # For a Gaussian.
    uses_masks: bool


def read_network(data: Any, inputs: list[Input], output: Output) -> Network:
    """What a client has sent, checked against the spaces."""
    unfit = RunError("the policy's network does not fit the environment's spaces")

    def floats(array: Any, *shape: int) -> Floats:
        if type(array) is not np.ndarray or array.dtype != np.float32 or array.shape != shape:
            raise unfit
        return np.require(array, requirements=["C", "ALIGNED"])

    try:
        given, tanh, normalization, spread, uses_masks = data
        width = features = sum(each.width for each in inputs)
        layers = []
        for weight, bias in given:
            layers.append((floats(weight, len(bias), width), floats(bias, width := len(bias))))
        if normalization is not None:
            mean, scale = (floats(each, features) for each in normalization)
            normalization = mean, scale
    except (TypeError, ValueError):
        raise unfit from None
    if not layers or width != output.width or any(each.kind == "image" for each in inputs):
        raise unfit
    spread = floats(spread, width) if output.kind == "gaussian" else None
    return Network(
        layers, tanh is True, normalization, spread, uses_masks is True and bool(output.counts)
    )
