"""A single remote environment."""

from __future__ import annotations

import dataclasses
import functools
import os
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from agentclient import commands
from agentclient.connection import Tls
from agentclient.errors import RefusedError
from agentclient.session import DEFAULT_TIMEOUT, Reach, Session, Transport
from agentclient.specs import local_spec
from envserver.wire import envserver_pb2 as pb
from envserver.wire import values
from envserver.wire.cells import TransitionCells, tree_cell
from envserver.wire.link import FRAME

DEFAULT_ADDRESS = "127.0.0.1:50051"


def make(
    address: str | None = None,
    *,
    env: str | None = None,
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
        transport: "shm" (shared memory), "grpc", or "auto" for the faster one that works.
        render_mode: As in Gymnasium.
        timeout: Seconds that any one call may take, making the environment included, or None.
        token: The server's bearer token. The default is ENVSERVER_TOKEN.
        tls: For a server that uses TLS.
    """
    address = address_or_default(address)
    request = pb.Open(env=env, render_mode=render_mode)
    session = Session(address, request, Reach(transport, timeout, token, tls))
    kwargs = {"address": address, "env": session.environment.name, "transport": transport}
    kwargs |= {"render_mode": render_mode, "timeout": timeout}  # type: ignore[dict-item]

    def make_again(**kwargs: Any) -> RemoteEnv:  # A spec is printed and saved. Secrets stay out.
        return make(**kwargs, token=token, tls=tls)

    entry_point = make_again if token or tls else "agentclient:make"
    return RemoteEnv(session, local_spec(session.environment, entry_point, kwargs))


def make_by_id(render_mode: str | None = None, **options: Any) -> RemoteEnv:
    """Remote-v0. Tools ask for "rgb_array" just in case, since Gymnasium only warns of a lack."""
    try:
        return make(render_mode=render_mode, **options)
    except RefusedError as refusal:
        if render_mode is None:
            raise
        env = make(**options)
        warnings.warn(f"going on without rendering: {refusal}", stacklevel=2)
        return env


def address_or_default(address: str | None) -> str:
    return os.environ.get("ENVSERVER_ADDRESS") or DEFAULT_ADDRESS if address is None else address


class RemoteEnv(gymnasium.Env[Any, Any]):
    """What `make` returns."""

    def __init__(self, session: Session, spec: EnvSpec) -> None:
        self._session = session
        self._worker = session.workers[0]
        self._sides = commands.SideReader()
        self._spec = spec
        self.metadata = values.unpack(session.environment.metadata)
        self.render_mode = session.environment.render_mode or None
        self._follow_layout()

    def _follow_layout(self) -> None:
        worker = self._worker
        slots = self._slots = worker.slots
        self.observation_space, self.action_space = worker.observations.space, worker.actions.space
        self._put_action = tree_cell(worker.actions, slots.actions).put
        self._get_transition = TransitionCells(worker.observations, slots).get

    @property
    def transport(self) -> str:
        """The transport in use: "shm" or "grpc"."""
        return self._session.transport

    @property
    def spec(self) -> EnvSpec:
        return self._spec

    @spec.setter
    def spec(self, given: EnvSpec | None) -> None:
        # `gymnasium.make` replaces the spec with one that knows nothing of the server's.
        if given is not None:
            self._spec = dataclasses.replace(
                given,
                reward_threshold=self._spec.reward_threshold,
                max_episode_steps=self._spec.max_episode_steps,
                nondeterministic=self._spec.nondeterministic,
            )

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
        side = self._run(commands.reset([], [seed], [options]))
        if self._worker.slots is not self._slots:
            self._follow_layout()
        observation, *_, info = self._get_transition(self._sides.read(side) if side else None)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._session.ended:
            raise self._session.closed_error()
        worker = self._worker
        side = b"" if self._put_action(action) else worker.side({"action": action})
        try:
            worker.post(FRAME, side)
            side = worker.finish()
            return self._get_transition(self._sides.read(side) if side else None)
        except BaseException as error:
            raise self._session.interrupted(error) from error.__cause__

    def render(self) -> Any:
        return self._ask(commands.render([]))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a public method of the real environment, or read an attribute that is no method."""
        return self._ask(commands.attribute([], pb.Attribute.CALL, name, [list(args), kwargs]))

    def get_attr(self, name: str) -> Any:
        """A copy of a public attribute of the real environment."""
        return self._ask(commands.attribute([], pb.Attribute.GET, name))

    def set_attr(self, name: str, value: Any) -> None:
        """Set a public attribute of the real environment."""
        self._ask(commands.attribute([], pb.Attribute.SET, name, [value]))

    # Gymnasium's wrappers reach attributes through these three, and so reach the real environment.

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name) or self._inspect(name) != "missing"

    def get_wrapper_attr(self, name: str) -> Any:
        if hasattr(self, name) or name.startswith("_"):
            return getattr(self, name)
        if self._inspect(name) == "method":
            return functools.partial(self.call, name)
        return self.get_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if not (force or self.has_wrapper_attr(name)):
            return False
        if hasattr(self, name) or name.startswith("_"):
            setattr(self, name, value)
        else:
            self.set_attr(name, value)
        return True

    def _inspect(self, name: str) -> Any:
        if name.startswith("_"):
            return "missing"
        return self._ask(commands.attribute([], pb.Attribute.INSPECT, name))

    def _ask(self, command: pb.Command) -> Any:
        return values.unpack(self._run(command))[0]

    def _run(self, command: pb.Command) -> bytes:
        if self._session.ended:
            raise self._session.closed_error()
        try:
            return self._worker.run(command)
        except BaseException as error:
            raise self._session.interrupted(error) from error.__cause__

    def close(self) -> None:
        for view_of_memory in ("_slots", "_put_action", "_get_transition"):
            self.__dict__.pop(view_of_memory, None)
        self._session.close([self._worker])
