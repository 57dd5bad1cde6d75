"""From a batch of observations to what a network takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.policy.mlp import Floats
from envserver.policy.spaces import Input

CLIP = 10.0  # Normalised values are held within this many standard deviations.

# What is subtracted from each column of the vector, and what it is then multiplied by.
Normalization = tuple[Floats, Floats]

# A batch as the networks take it: the float32 vector first, then each image, channels first and in
# its own dtype, so that a rollout of bytes stays bytes.
Arrays = list[NDArray[Any]]


def to_arrays(inputs: list[Input], observations: Any, count: int) -> Arrays:
    return leaves_to_arrays(inputs, [np.asarray(each.pick(observations)) for each in inputs], count)


def leaves_to_arrays(inputs: list[Input], leaves: list[NDArray[Any]], count: int) -> Arrays:
    if len(inputs) == 1 and inputs[0].kind == "numbers" and inputs[0].scale == 1:
        return [np.asarray(leaves[0], np.float32).reshape(count, -1)]  # The usual case, quickly.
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


def normalizer(normalization: Normalization | None) -> Callable[[Floats], Floats]:
    if normalization is None:
        return lambda vector: vector
    mean, scale = normalization
    low, high = np.array(-CLIP, np.float32), np.array(CLIP, np.float32)  # Quicker than numbers.
    return lambda vector: np.minimum(np.maximum((vector - mean) * scale, low), high)
