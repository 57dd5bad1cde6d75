"""A remote environment's `spec`."""

from __future__ import annotations

import re
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envserver.wire import envserver_pb2 as pb


def local_spec(environment: pb.Environment, entry_point: Any, kwargs: dict[str, Any]) -> EnvSpec:
    """The server's id and limits, with a `make` that opens another session."""
    remote = environment.spec
    return EnvSpec(
        id=remote.id or re.sub(r"[^\w.-]", "_", environment.name),
        entry_point=entry_point,
        kwargs=kwargs,
        reward_threshold=remote.reward_threshold if remote.HasField("reward_threshold") else None,
        max_episode_steps=remote.max_episode_steps or None,
        nondeterministic=remote.nondeterministic,
        # The real environment has these wrappers if it should.
        order_enforce=False,
        disable_env_checker=True,
    )
