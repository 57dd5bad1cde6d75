"""A single remote environment."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from agentclient.errors import RefusedError
from agentclient.many_steps import ManySteps
from agentclient.opening import Kwargs, address_or_default, pack_kwargs
from agentclient.proxy import Proxy
from agentclient.recording import Recording
from agentclient.specs import local_spec, warn_if_past_limit, with_limits_of
from agentclient.stepping.single import GymnasiumDriver
from agentclient.stepping.snapshots import Snapshot
from agentclient.stepping.sources import Source
from agentclient.stepping.transitions import Transitions
from agentclient.transport import commands
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import (
    DEFAULT_TIMEOUT,
    ConnectOptions,
    ServedSession,
    Transport,
)
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values


def make(
    address: str | None = None,
    *,
    env: str | None = None,
    env_kwargs: Kwargs | None = None,
    transport: Transport = "auto",
    render_mode: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
) -> RemoteEnv:
    """Open an environment on a server. Use it as you would what `gymnasium.make` returns.

    Args:
        address: HOST:PORT. The default is ENVSERVER_ADDRESS, or else 127.0.0.1:50051.
        env: The name of one that the server offers. The default is its first.
        env_kwargs: Arguments to make it with, each of which needs the server's `--allow-kwarg`.
        transport: "shm" (shared memory), "tcp", "grpc", or "auto" for the first that works.
        render_mode: As in Gymnasium.
        timeout: Seconds that any one call may take, making the environment included, or None.
        token: The server's bearer token. The default is ENVSERVER_TOKEN, unless
            ENVSERVER_ADDRESS names another server.
        tls: For a server that uses TLS.
    """
    options = ConnectOptions(transport, timeout, token, tls)
    return open_env(address, env, env_kwargs, render_mode, options)


def open_env(
    address: str | None,
    env: str | None,
    env_kwargs: Kwargs | None,
    render_mode: str | None,
    options: ConnectOptions,
    is_evaluation: bool = False,
) -> RemoteEnv:
    address, token, tls = address_or_default(address), options.token, options.tls
    request = pb.Open(env=env, render_mode=render_mode, env_kwargs=pack_kwargs(env_kwargs, 1))
    request.is_evaluation = is_evaluation
    session = ServedSession(address, request, options)
    kwargs: dict[str, Any] = {"address": address, "env": session.environment.name}
    kwargs |= {"transport": options.transport, "render_mode": render_mode}
    kwargs |= {"timeout": options.timeout}
    kwargs |= {"env_kwargs": env_kwargs} if env_kwargs else {}

    def make_again(**kwargs: Any) -> RemoteEnv:  # A spec is printed and saved. Secrets stay out.
        return make(**kwargs, token=token, tls=tls)

    entry_point = make_again if token or tls else "agentclient:make"
    return RemoteEnv(session, local_spec(session.environment, kwargs, entry_point=entry_point))


def make_by_id(render_mode: str | None = None, **options: Any) -> RemoteEnv:
    """Remote-v0. Tools ask for "rgb_array" just in case, since Gymnasium only warns of a lack."""
    try:
        env = make(render_mode=render_mode, **options)
    except RefusedError as refusal:
        if render_mode is None:
            raise
        env = make(**options)
        warnings.warn(f"going on without rendering: {refusal}", stacklevel=2)
    # `gymnasium.make` keeps this argument to itself, and gives an entry point no other way to it.
    warn_if_past_limit(env.spec, sys._getframe(1).f_locals.get("max_episode_steps"))
    return env


class RemoteEnv(Proxy, ManySteps, gymnasium.Env[Any, Any]):
    """What `make` returns. A public attribute that it lacks is the real environment's."""

    _driver: GymnasiumDriver
    _STATE = ("_np_random", "_np_random_seed", "_render_mode")

    def __init__(self, session: ServedSession, spec: EnvSpec) -> None:
        self._driver = GymnasiumDriver(session)
        self._spec = spec
        self._render_mode = session.environment.render_mode or None
        self.metadata = values.unpack(session.environment.metadata)
        self._take_spaces()

    def _take_spaces(self) -> None:
        worker = self._driver.worker
        self._shape = worker.shape
        spaces = {"observation_space": worker.observations, "action_space": worker.actions}
        vars(self).update({name: tree.space for name, tree in spaces.items()})

    def _follow_spaces(self) -> None:
        if (shape := self._driver.worker.shape) is not self._shape:
            if shape != self._shape:
                self._take_spaces()
            self._shape = shape

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @spec.setter
    def spec(self, given: EnvSpec | None) -> None:
        if given is not None:
            self._spec = with_limits_of(self._spec, given)

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode != self._render_mode:
            self.set_attr("unwrapped.render_mode", mode)
        self._render_mode = mode

    @property
    def np_random(self) -> np.random.Generator:
        """The proxy's own generator. One that is assigned goes to the real environment too."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self.set_attr("np_random", generator)
        self._np_random, self._np_random_seed = generator, -1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if type(seed) is int and seed >= 0:  # Any other is for the real environment to judge.
            super().reset(seed=seed)
        observation, _, _, _, info = self._driver.reset(seed, options)
        self._follow_spaces()
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        return self._driver.step(action)

    def _run_sequence(self, source: Source, last_only: bool) -> Transitions:
        return self._driver.run_sequence(source, last_only)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this session, even after a crash or a timeout."""
        super().restore(snapshot)
        self._follow_spaces()

    def recording(self) -> Recording:
        """How this episode began, and all that has been done to the environment since."""
        return commands.read_recording(self._driver.ask(commands.excerpt([]), 1)[0])

    def replay(self, recording: Recording, *, steps: int | None = None) -> tuple[Any, Any]:
        """Do again what a recording holds, and return the last observation and info.

        It raises ReplayError at the first result that differs. A failure that comes again is
        raised as it was before.

        Args:
            steps: Stop after so many. `len(recording) - 1` stops before a step that failed.
        """
        observation, *_, info = self._driver.replay(commands.replay([], [recording], steps))
        self._follow_spaces()
        return observation, info

    # Gymnasium's wrappers reach attributes through these three, and so reach the real environment.

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name) if self._is_own(name) else self._inspect(name) != "missing"

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if not (force or self.has_wrapper_attr(name)):
            return False
        if self._is_own(name):
            setattr(self, name, value)
        else:
            self.set_attr(name, value)
        return True
