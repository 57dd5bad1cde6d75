"""A pair of spaces as a network sees them: its inputs and its output."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from envserver.policy.errors import RunError
from envserver.wire.frames.tree import Leaf, Tree

SMALLEST_IMAGE = 36  # The Nature CNN leaves nothing of a smaller one, which is flattened instead.


@dataclass(frozen=True)
class Input:
    """One leaf of the observation."""

    path: list[str | int]
    kind: Literal["numbers", "choices", "image"]
    shape: list[int]
    scale: float = 1.0  # Brings bytes into [0, 1].
    channels_last: bool = False
    # Of choices: how many each element has, and which is the first.
    counts: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        """This leaf of an observation, or of a batch."""
        for key in self.path:
            observation = observation[key]
        return observation

    @property
    def width(self) -> int:
        """Its share of the observation vector."""
        return {"numbers": math.prod(self.shape), "choices": sum(self.counts), "image": 0}[
            self.kind
        ]

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Channels, height and width. A stack of frames counts as channels."""
        height, width = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        return math.prod(self.shape) // (height * width), height, width


@dataclass(frozen=True)
class Output:
    """The action."""

    kind: Literal["categorical", "bernoulli", "gaussian"]
    shape: list[int]
    dtype: str
    counts: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    low: list[float | None] = field(default_factory=list)  # None is no bound.
    high: list[float | None] = field(default_factory=list)

    @property
    def width(self) -> int:
        """Of the actor's outputs."""
        return sum(self.counts) or math.prod(self.shape)

    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        low = np.array([-np.inf if each is None else each for each in self.low])
        return low, np.array([np.inf if each is None else each for each in self.high])


def describe_inputs(space: Space[Any]) -> list[Input]:
    inputs = [_input(leaf) for leaf in Tree(space).leaves]
    if not any(math.prod(each.shape) for each in inputs):
        raise RunError(f"the observation space {space} is empty, so there is nothing to learn from")
    return inputs


def _input(leaf: Leaf) -> Input:
    space, path, shape = leaf.space, list(leaf.path), list(leaf.shape)
    if leaf.dtype is None or not all(type(key) in (str, int) for key in path):
        raise RunError(
            f"the learners cannot read {leaf.name('observation')}, a {_name(space)} space. They "
            "read Box, Discrete, MultiDiscrete and MultiBinary, alone or in a Dict or Tuple; a "
            "--wrapper can drop or encode the rest"
        )
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Input(path=path, kind="choices", shape=shape, **_choices(space))
    scale = (
        1 / 255
        if leaf.dtype == np.uint8 and np.max(getattr(space, "high", 1), initial=0) == 255
        else 1.0
    )
    channels_last = len(shape) >= 3 and shape[-1] < shape[-3]
    sides = shape[-3:-1] if channels_last else shape[-2:]
    if (
        len(shape) in ((2, 3, 4) if leaf.dtype == np.uint8 else (3, 4))
        and min(sides) >= SMALLEST_IMAGE
    ):
        return Input(path=path, kind="image", shape=shape, scale=scale, channels_last=channels_last)
    return Input(path=path, kind="numbers", shape=shape, scale=scale)


def describe_output(space: Space[Any]) -> Output:
    common: dict[str, Any] = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Output(kind="categorical", **common, **_choices(space))
    if isinstance(space, spaces.MultiBinary):
        return Output(kind="bernoulli", **common)
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f":
        return Output(kind="gaussian", **common, low=_bounds(space.low), high=_bounds(space.high))
    name = f"Box of {space.dtype}" if isinstance(space, spaces.Box) else _name(space)
    raise RunError(
        f"the learners cannot act in a {name} space. They act in Discrete, MultiDiscrete, "
        "MultiBinary and Box of floats; a --wrapper can convert the rest"
    )


def _choices(space: spaces.Discrete[Any] | spaces.MultiDiscrete[Any]) -> dict[str, Any]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"counts": np.ravel(counts).tolist(), "starts": np.ravel(space.start).tolist()}


def _bounds(array: Any) -> list[float | None]:
    return [float(bound) if np.isfinite(bound) else None for bound in array.flat]


def _name(space: Space[Any]) -> str:
    return str(getattr(space, "class_name", type(space).__name__))
