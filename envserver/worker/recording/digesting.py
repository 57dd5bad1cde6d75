"""The digest of a transition that is at hand as values. It equals that of its rows in a frame."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from envserver.recordings.digests import OUTCOME, checksum
from envserver.wire import WireError
from envserver.wire.encoding import values
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tree import Leaf, Tree

_MISFITS = (LookupError, OverflowError, RuntimeError, TypeError, ValueError, WireError)


def digest_of(observations: Tree, transition: Transition) -> bytes:
    observation, reward, terminated, truncated, _ = transition
    outcome = OUTCOME.pack(math.nan, False, False)
    with contextlib.suppress(*_MISFITS):
        total = reward if type(reward) is float else np.asarray(reward).sum()
        outcome = OUTCOME.pack(total, bool(terminated), bool(truncated))
    return checksum([bytes_of(leaf, observation) for leaf in observations.leaves]) + outcome


def bytes_of(leaf: Leaf, observation: Any) -> bytes | memoryview:
    """What is no plain data cannot be compared, and so does not count."""
    try:
        if leaf.dtype is None:
            return values.pack(leaf.pick(observation))
        array = np.ascontiguousarray(leaf.pick(observation), leaf.dtype)
    except _MISFITS:
        return b""
    return array.reshape(-1).view(np.uint8).data
