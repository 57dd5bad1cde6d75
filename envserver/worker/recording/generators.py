"""The state of the random generators from which an environment's next episode will follow."""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from envserver.wire.encoding import values
from envserver.worker.attributes import held_values, layers, own_attribute
from envserver.worker.errors import RefusedError
from envserver.worker.simulators.env import SimulatorEnv

_KINDS: tuple[Any, ...] = (np.random.Generator, np.random.RandomState, random.Random)


def read_generators(env: Any, is_seeded: bool, with_globals: bool) -> bytes:
    """Those that it and its wrappers hold as attributes. A seed is about to replace them."""
    found: dict[str, Any] = {}
    innermost = getattr(env, "unwrapped", env)
    if isinstance(innermost, SimulatorEnv):
        found["seed"] = innermost._last_seed.item()
    if not is_seeded:
        getattr(innermost, "np_random", None)  # Gymnasium makes it on its first use.
        found["np_random_seed"] = getattr(innermost, "_np_random_seed", None)
        found["own"] = [
            [depth, name, _KINDS.index(type(value)), _state_of(value)]
            for depth, layer in enumerate(reversed([*layers(env)]))
            for name, value in _generators_of(layer).items()
        ]
    if with_globals:
        found |= {"random": _state_of(random), "numpy": _state_of(np.random)}
        if torch := sys.modules.get("torch"):
            found["torch"] = torch.get_rng_state().numpy()
    return values.pack(found)


def _generators_of(layer: Any) -> dict[str, Any]:
    """By name. Most environments have only Gymnasium's, and then `vars` need not slow them."""
    usual = own_attribute(layer, "_np_random")
    if all(each is usual for each in held_values(layer) if type(each) in _KINDS):
        return {"_np_random": usual} if type(usual) in _KINDS else {}
    return {name: value for name, value in vars(layer).items() if type(value) in _KINDS}


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    version, words, gauss = generator.getstate()
    return [version, np.array(words, np.uint32), gauss]


def _put(generator: Any, state: Any) -> None:
    """In place, because something else may hold the same object."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state.bit_generator.state
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.setstate((state[0], tuple(state[1].tolist()), state[2]))


def put_generators(env: Any, found: Any, with_globals: bool) -> None:
    """`found` is unpacked, and may come from anybody."""
    try:
        _put_own([*layers(env)], found)
        if with_globals and "random" in found:
            _put(random, found["random"])
            _put(np.random, found["numpy"])
            if "torch" in found and (torch := sys.modules.get("torch")):
                torch.set_rng_state(torch.from_numpy(found["torch"]))
    except (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError) as why:
        raise RefusedError(f"the recording's generators do not fit the environment: {why}") from why


def _put_own(holders: list[Any], found: Any) -> None:
    if "seed" in found and isinstance(holders[-1], SimulatorEnv):
        holders[-1]._last_seed[0] = found["seed"]
    if type(seed := found.get("np_random_seed")) is int:
        holders[-1]._np_random_seed = seed
    for depth, name, kind, state in found.get("own", ()):
        if name.startswith("__"):
            raise ValueError(f"{name!r} is no name for a generator")
        holder = holders[-1 - depth]  # From the inside, so that one more wrapper does no harm.
        generator = own_attribute(holder, name)
        if generator is None:  # A seeded reset had made it.
            object.__setattr__(holder, name, generator := _KINDS[kind]() if kind else state)
        if type(generator) is not _KINDS[kind]:
            raise TypeError(f"{name!r} is no generator")
        _put(generator, state)
