"""What a client is told about an environment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium

from envserver.core import describe_core
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.spaces import encode_space
from envserver.wire.plan import Kind, Plan
from envserver.wire.sources import source_of
from envserver.worker.attributes import layers
from envserver.worker.frames.side_messages import sendable
from envserver.worker.groups.multi_agent import interface_of
from envserver.worker.groups.native import autoreset_of
from envserver.worker.loading.sharing import is_shareable
from envserver.worker.packing import is_plain_data


def describe(plan: Plan, env: Any, shape: pb.Reshaped, spaces: Iterable[Any]) -> pb.Environment:
    """`env` is an environment of Gymnasium's or PettingZoo's, or a native vector."""
    offer, metadata = plan.offer, dict(getattr(env, "metadata", {}))
    rewards = reward_space_of(env)
    return pb.Environment(
        name=offer.name,
        observation_space=shape.observation_space,
        action_space=shape.action_space,
        metadata=values.pack(sendable(metadata, "metadata", [], is_plain_data)),
        render_mode=getattr(env, "render_mode", None),
        spec=_spec(getattr(env, "spec", None)),
        wrappers=_wrappers(env),
        source=source_of(offer),
        render_modes=[mode for mode in metadata.get("render_modes") or [] if mode],
        native_autoreset=autoreset_of(env) if plan.kind is Kind.NATIVE_VECTOR else None,
        interface=interface_of(env),
        reward_space=None if rewards is None else encode_space(rewards),
        allowed_kwargs=offer.allowed_kwargs,
        python=offer.python or offer.old_python,
        shareable=is_shareable(env),
        core=describe_core(),
        warnings=() if plan.original else dict.fromkeys(_subclass_warnings(spaces)),
    )


def _subclass_warnings(spaces: Iterable[Any]) -> Iterator[str]:
    for space in spaces:
        kind = type(space)
        standard = (each for each in kind.__mro__ if each.__module__.startswith("gymnasium.spaces"))
        base = next(standard, kind)
        if base not in (kind, gymnasium.Space):
            yield (
                f"the space {kind.__name__} arrives as a plain {base.__name__}, without its own "
                "methods, such as sample and contains"
            )
        inner = getattr(space, "spaces", [getattr(space, "feature_space", None)])
        inner = inner.values() if isinstance(inner, dict) else inner
        yield from _subclass_warnings(each for each in inner if isinstance(each, gymnasium.Space))


def reward_space_of(env: Any) -> gymnasium.spaces.Box | None:
    for layer in layers(env):
        if isinstance(space := getattr(layer, "reward_space", None), gymnasium.spaces.Box):
            return space
    return None


def _spec(spec: Any) -> pb.Spec | None:
    if spec is None:
        return None
    return pb.Spec(
        id=spec.id,
        reward_threshold=spec.reward_threshold,
        max_episode_steps=spec.max_episode_steps and int(max(spec.max_episode_steps, 0)),
        nondeterministic=spec.nondeterministic,
    )


def _wrappers(env: Any) -> list[str]:
    names: dict[str, None] = {}
    while isinstance(env, gymnasium.Wrapper):
        for kind in type(env).__mro__:
            if issubclass(kind, gymnasium.Wrapper):
                names[f"{kind.__module__}.{kind.__qualname__}"] = None
        env = env.env
    return list(names)
