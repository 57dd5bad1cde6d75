"""What a client is told about an environment."""

from __future__ import annotations

from typing import Any

import gymnasium

from envserver.offer import Offer
from envserver.sides import sendable
from envserver.wire import envserver_pb2 as pb
from envserver.wire import values


def describe(
    offer: Offer, env: Any, observation_space: pb.Space, action_space: pb.Space
) -> pb.Environment:
    """`env` is an environment or a native vector."""
    return pb.Environment(
        name=offer.name,
        observation_space=observation_space,
        action_space=action_space,
        metadata=values.pack(sendable(dict(env.metadata), "metadata", [])),
        render_mode=env.render_mode,
        spec=_spec(env.spec),
        wrappers=_wrappers(env),
        source=pb.Source(**{key: value for key, value in vars(offer).items() if key != "name"}),
        render_modes=[mode for mode in env.metadata.get("render_modes") or [] if mode],
    )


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
