"""Notices an environment that uses a generator which its whole process shares."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np


class GlobalGenerators:
    """Make one before a seeded reset, and ask it afterwards."""

    def __init__(self) -> None:
        self._before = _states()

    def warnings(self) -> list[str]:
        return [
            f"reset uses the global generator of {name}, which the environments of one worker "
            "share, so results depend on `workers`. Use self.np_random, or give each environment a "
            "process of its own, with --isolate or by leaving out `workers`"
            for name, state in _states().items()
            if state != self._before.get(name, state)
        ]


def _states() -> dict[str, Any]:
    legacy: Any = np.random.get_state()
    states = {"random": random.getstate(), "numpy.random": repr(legacy[2:]) + legacy[1].data.hex()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().numpy().tobytes()
    return states
