"""Environments for asyncio. They need no thread each, and share one connection to a server."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium
from gymnasium.envs.registration import EnvSpec

from agentclient.env import RemoteEnv, open_env
from agentclient.opening import Kwargs
from agentclient.recording import Recording
from agentclient.stepping.snapshots import Snapshot
from agentclient.transport.connection import Tls
from agentclient.transport.multiplexer import MultiplexedOptions
from agentclient.transport.served_session import DEFAULT_TIMEOUT
from envserver.greenlets import in_greenlet

__all__ = ["AsyncEnv", "make"]

T = TypeVar("T")


async def make(
    address: str | None = None,
    *,
    env: str | None = None,
    env_kwargs: Kwargs | None = None,
    render_mode: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
) -> AsyncEnv:
    """Open an environment on a server. The arguments are those of `agentclient.make`."""
    options = MultiplexedOptions("grpc", timeout, token, tls)
    opening = functools.partial(open_env, address, env, env_kwargs, render_mode, options)
    return AsyncEnv(await in_greenlet(opening))


class AsyncEnv:
    """What `make` returns: a `RemoteEnv` whose calls are awaited. `async with` closes it.

    Calls on one environment take turns, in the order in which they were made. Cancelling a call
    that is under way ends this environment's session, and no other.
    """

    def __init__(self, env: RemoteEnv) -> None:
        self._env = env
        self._turn = asyncio.Lock()

    async def _run(self, method: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        async with self._turn:
            return await in_greenlet(functools.partial(method, *args, **kwargs))

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        return self._env.observation_space

    @property
    def action_space(self) -> gymnasium.Space[Any]:
        return self._env.action_space

    @property
    def metadata(self) -> dict[str, Any]:
        return self._env.metadata

    @property
    def render_mode(self) -> str | None:
        return self._env.render_mode

    @property
    def spec(self) -> EnvSpec:
        return self._env.spec

    async def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """As in Gymnasium."""
        return await self._run(self._env.reset, seed=seed, options=options)

    async def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """As in Gymnasium."""
        return await self._run(self._env.step, action)

    async def render(self) -> Any:
        """What the real environment renders."""
        return await self._run(self._env.render)

    async def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a public method of the real environment, or read an attribute that is no method."""
        return await self._run(self._env.call, name, *args, **kwargs)

    async def get_attr(self, name: str) -> Any:
        """A copy of a public attribute of the real environment."""
        return await self._run(self._env.get_attr, name)

    async def set_attr(self, name: str, value: Any) -> None:
        """Set a public attribute of the real environment."""
        await self._run(self._env.set_attr, name, value)

    async def snapshot(self) -> Snapshot:
        """Save the whole state, for `restore`. The snapshot's `release` is not awaited."""
        return await self._run(self._env.snapshot)

    async def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this session, even after a crash or a timeout."""
        await self._run(self._env.restore, snapshot)

    async def clone(self) -> AsyncEnv:
        """A copy in a session of its own, which outlives this one."""
        return AsyncEnv(await self._run(self._env.clone))

    async def recording(self) -> Recording:
        """How this episode began, and all that has been done to the environment since."""
        return await self._run(self._env.recording)

    async def close(self) -> None:
        """Close the real environment, and end the session."""
        await self._run(self._env.close)

    async def __aenter__(self) -> AsyncEnv:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
