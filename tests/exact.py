"""Equality that forgives nothing: not a type, a dtype, an order of keys or the sign of a zero."""

import collections
import struct

import numpy as np
from gymnasium import spaces


def assert_same(got, expected, where="value"):
    assert type(got) is type(expected), f"{where}: {got!r} is not of the type of {expected!r}"
    if isinstance(expected, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
        if expected.dtype == object:
            assert_same(list(got.flat), list(expected.flat), where)
        elif expected.dtype == np.longdouble:  # Its padding bytes are arbitrary.
            assert np.array_equal(got, expected, equal_nan=True), where
        else:
            assert got.tobytes() == expected.tobytes(), f"{where}: {got!r} != {expected!r}"
    elif isinstance(expected, spaces.Space):
        assert_same(_facts(got), _facts(expected), where)
    elif isinstance(expected, dict):
        assert_same(list(got), list(expected), f"{where}.keys()")
        for key in expected:
            assert_same(got[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple | collections.deque):
        assert len(got) == len(expected), where
        for index, (a, b) in enumerate(zip(got, expected, strict=True)):
            assert_same(a, b, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert struct.pack("d", got) == struct.pack("d", expected), f"{where}: {got} != {expected}"
    else:
        assert got == expected, f"{where}: {got!r} != {expected!r}"


def _facts(space):
    """`==` will not do: a Box compares with allclose, and a Dict ignores its order."""
    names = """shape dtype low high bounded_below bounded_above n start nvec min_length max_length
        character_list spaces feature_space stack node_space edge_space"""
    return {name: getattr(space, name) for name in names.split() if hasattr(space, name)}


def assert_same_episodes(remote, local, steps, actions=None, seed=5, render_every=None):
    """Step two single environments side by side."""
    assert_same(remote.reset(seed=seed), local.reset(seed=seed), "reset")
    local.action_space.seed(seed)
    for step in range(steps):
        action = actions[step % len(actions)] if actions else local.action_space.sample()
        result = remote.step(action)
        assert_same(result, local.step(action), f"step {step}")
        if render_every and step % render_every == 0:
            assert_same(remote.render(), local.render(), f"frame {step}")
        if result[2] or result[3]:
            assert_same(remote.reset(), local.reset(), f"reset after step {step}")


def assert_same_batches(remote, local, steps, actions=None, seed=5):
    """Step two vectors side by side, resetting by mask where autoreset is off."""
    assert_same(remote.reset(seed=seed), local.reset(seed=seed), "reset")
    local.action_space.seed(seed)
    for step in range(steps):
        action = actions[step % len(actions)] if actions else local.action_space.sample()
        result = remote.step(action)
        assert_same(result, local.step(action), f"step {step}")
        ended = result[2] | result[3]
        if ended.any() and local.metadata["autoreset_mode"].name == "DISABLED":
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (remote, local)]
            assert_same(*resets, f"reset after step {step}")
