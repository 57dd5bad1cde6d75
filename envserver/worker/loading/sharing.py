"""Which environments may share a process when nobody has asked for that.

Those that do share `np.random`, module globals and the working directory, and wait for each other.
tests/everyday/test_sharing.py vouches for each name here.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from envserver.worker.attributes import held_values, layers, own_attribute

FAMILIES = (
    *(f"gymnasium.envs.{each}." for each in ("classic_control", "toy_text", "box2d", "mujoco")),
    *("ale_py.", "mpe2."),
)
WRAPPERS = {
    "gymnasium": {
        *("PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "RecordEpisodeStatistics"),
        *("ClipAction", "RescaleAction", "StickyAction", "ClipReward", "NormalizeReward"),
        *("NormalizeObservation", "FlattenObservation", "DtypeObservation", "TimeAwareObservation"),
        *("FrameStackObservation", "GrayscaleObservation", "ResizeObservation"),
        *("MaxAndSkipObservation", "AtariPreprocessing"),
    },
    "pettingzoo": {"aec_to_parallel_wrapper", "OrderEnforcingWrapper", "AssertOutOfBoundsWrapper"},
    "stable_baselines3": {
        *("Monitor", "AtariWrapper", "NoopResetEnv", "MaxAndSkipEnv", "EpisodicLifeEnv"),
        *("FireResetEnv", "WarpFrame", "ClipRewardEnv", "StickyActionEnv"),
    },
}
_PACKAGES = {*WRAPPERS, "ale_py", "mpe2", "envserver"}


def is_shareable(env: Any) -> bool:
    declared = getattr(env, "metadata", {}).get("shareable")
    if declared is not None:
        return declared is True
    *wrappers, innermost = layers(env)
    return (
        type(innermost).__module__.startswith(FAMILIES)
        and innermost.render_mode != "human"  # pygame has one window for each process.
        and all(map(_is_listed, wrappers))
        and not any(map(_holds_a_users_function, [*wrappers, innermost]))
    )


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _is_listed(wrapper: Any) -> bool:
    kind = type(wrapper)
    is_of_a_preset = _package(own_attribute(wrapper, "func")) == "envserver"
    return is_of_a_preset or kind.__name__ in WRAPPERS.get(_package(kind), ())


def _holds_a_users_function(layer: Any) -> bool:
    """As an argument, or as a patch of the object or of its class."""
    for value in [*held_values(layer), *vars(type(layer)).values()]:
        if isinstance(value, functools.partial):
            return True
        function = value.__func__ if inspect.ismethod(value) else value
        if inspect.isfunction(function):  # `functools.wraps` copies `__module__`, but not this.
            module = str(function.__globals__.get("__name__"))
            if module.partition(".")[0] not in _PACKAGES:
                return True
    return False
