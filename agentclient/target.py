"""Which server a command uses: the one named, the default one, or one that it starts."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from agentclient.connection import Connection, Tls
from agentclient.env import address_or_default, make
from agentclient.errors import NoServerError, RefusedError
from agentclient.launching import LaunchedServer
from agentclient.session import DEFAULT_TIMEOUT, Transport
from agentclient.vector import RemoteVectorEnv, make_vec
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import one_line
from envserver.wire.tree import Tree

_DEFAULT_ENV = "CartPole-v1"


@dataclass(frozen=True)
class Request:
    """What the user said about where the environments are, and how to reach them."""

    server: str | None = None
    source: pb.Source | None = None
    transport: Transport = "auto"
    workers: int | None = None
    timeout: float | None = DEFAULT_TIMEOUT
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None


@dataclass(frozen=True)
class Target:
    """One environment on one server."""

    request: Request
    environment: pb.Environment
    description: str

    @property
    def registered_id(self) -> str | None:
        """The id with which `gymnasium.make` gives this very environment here, if there is one."""
        source = self.environment.source
        plain = source == pb.Source(spec=source.spec) and source.spec in gymnasium.registry
        return source.spec if plain else None

    def autoreset_mode(self, preferred: AutoresetMode) -> AutoresetMode:
        if self.environment.HasField("native_autoreset"):
            return AutoresetMode[pb.Vector.Autoreset.Name(self.environment.native_autoreset)]
        return preferred

    def open_vector(self, num_envs: int, render_mode: str | None = None) -> RemoteVectorEnv:
        """For a learner: without reset steps if that is possible, and restarted after failures."""
        return make_vec(
            num_envs=num_envs,
            workers=self.request.workers,
            autoreset_mode=self.autoreset_mode(AutoresetMode.SAME_STEP),
            on_failure="restart",
            **self.options(render_mode),
        )

    def open_single(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        if self.environment.HasField("native_autoreset"):
            return _VectorOfOne(self.open_vector(1, render_mode))
        return make(**self.options(render_mode))

    def options(self, render_mode: str | None = None) -> dict[str, Any]:
        """The arguments that `make` and `make_vec` share."""
        request = self.request
        return {
            "address": request.server,
            "env": self.environment.name,
            "render_mode": render_mode,
            **{key: getattr(request, key) for key in ("transport", "timeout", "token", "tls")},
        }


@contextlib.contextmanager
def find_target(
    request: Request,
    recorded_name: str = "",
    complete: Callable[[pb.Source | None], pb.Source | None] = lambda source: source,
) -> Iterator[Target]:
    """`complete` adds what a config file knows about the server to start, and `recorded_name` is
    the environment that the file names."""
    if request.server is not None:
        given = request.source
        if given and given != pb.Source(spec=given.spec):
            raise RefusedError("with --server, --env only chooses; its options are the server's")
        server = describe_server(request)
        name = given.spec if given else recorded_name if len(server.environments) > 1 else ""
        yield Target(request, _choose(server, name), f"using the server at {request.server}")
        return
    source = complete(request.source)
    if source is None:
        default = dataclasses.replace(request, server=address_or_default(None))
        try:
            server = describe_server(default)
        except NoServerError:
            source = pb.Source(spec=_DEFAULT_ENV)
        else:
            yield Target(default, server.environments[0], f"using the server at {default.server}")
            return
    with LaunchedServer(source) as launched:
        own = dataclasses.replace(request, server=launched.address, token=None, tls=None)
        environment = describe_server(own).environments[0]
        yield Target(own, environment, f"started a server of its own at {launched.address}")


def describe_server(request: Request) -> pb.Server:
    connection = Connection(address_or_default(request.server), request.token, request.tls)
    with contextlib.closing(connection):
        return connection.describe(request.timeout or DEFAULT_TIMEOUT)


def _choose(server: pb.Server, name: str) -> pb.Environment:
    for environment in server.environments:
        if name in ("", environment.name):
            return environment
    offered = one_line(", ".join(each.name for each in server.environments))
    raise RefusedError(f"the server offers no environment {name!r}; it offers {offered}")


class _VectorOfOne(gymnasium.Env[Any, Any]):
    """A native vector opens only as a vector."""

    def __init__(self, envs: RemoteVectorEnv) -> None:
        self._envs = envs
        self.observation_space, self.action_space = (
            envs.single_observation_space,
            envs.single_action_space,
        )
        self.metadata, self.render_mode, self.spec = envs.metadata, envs.render_mode, envs.spec
        self._tree = Tree(self.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._only(self._envs.reset(seed=seed, options=options)[0]), {}

    def step(self, action: Any) -> Any:
        observations, rewards, terminated, truncated, _ = self._envs.step(np.array([action]))
        return self._only(observations), rewards[0], terminated[0], truncated[0], {}

    def _only(self, observations: Any) -> Any:
        return self._tree.join(leaf[0] for leaf in self._tree.split(observations))

    def render(self) -> Any:
        return self._envs.render()[0]

    def close(self) -> None:
        self._envs.close()
