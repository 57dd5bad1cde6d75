"""Which servers a command uses: those named, the default one, or some that it starts."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from agentclient.addresses import Addresses, Answers, Roster
from agentclient.cluster import Cluster
from agentclient.connection import Tls
from agentclient.env import address_or_default, make
from agentclient.errors import NoServerError, RefusedError
from agentclient.launching import LaunchedServer
from agentclient.placing import choose_alike
from agentclient.session import DEFAULT_TIMEOUT, Reach, Transport
from agentclient.vector import DEFAULT_MAX_RESTARTS, RemoteVectorEnv, make_vec
from envserver.wire import envserver_pb2 as pb
from envserver.wire.tree import Tree

_DEFAULT_ENV = "CartPole-v1"


@dataclass(frozen=True)
class Request:
    """What the user said about where the environments are, and how to reach them."""

    server: Addresses | None = None
    source: pb.Source | None = None
    transport: Transport = "auto"
    workers: int | None = None
    timeout: float | None = DEFAULT_TIMEOUT
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    servers: int | None = None  # How many to wait for, or to start on Ray.
    max_restarts: int = DEFAULT_MAX_RESTARTS
    ray: str | None = None
    resources: dict[str, float] = field(default_factory=dict)  # Of each server on Ray.

    def answers(self, count: int | None = None) -> Answers:
        """Those of all the servers, once `count` answer."""
        given = address_or_default(None) if self.server is None else self.server
        return Roster(
            given, Reach(self.transport, self.timeout, self.token, self.tls), count
        ).gather()

    def present(self, count: int | None = None) -> dict[str, pb.Server]:
        return {at: each for at, each in self.answers(count).items() if isinstance(each, pb.Server)}


@dataclass(frozen=True)
class Target:
    """One environment, on one server or alike on several."""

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
            max_restarts=self.request.max_restarts,
            **self.options(render_mode),
        )

    def open_single(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        if self.environment.HasField("native_autoreset"):
            return _VectorOfOne(self.open_vector(1, render_mode))
        options = self.options(render_mode)
        options["address"] = next(iter(self.request.present(self.request.servers and 1)))
        return make(**options)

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
        yield _target(request, "using {}", given.spec if given else "", recorded_name)
        return
    source = complete(request.source)
    if request.ray is not None:
        source = source or pb.Source(spec=_DEFAULT_ENV)
        count, timeout = request.servers or 1, request.timeout
        with Cluster(source, count, request.ray, request.resources, timeout) as cluster:
            access: dict[str, Any] = {"token": cluster.token, "tls": cluster.tls}
            own = dataclasses.replace(request, server=cluster.addresses, servers=count, **access)
            yield _target(own, "started {} with Ray")
        return
    if source is None:
        try:
            target = _target(
                dataclasses.replace(request, server=address_or_default(None)), "using {}"
            )
        except NoServerError:
            source = pb.Source(spec=_DEFAULT_ENV)
        else:
            yield target
            return
    with LaunchedServer(source) as launched:
        own = dataclasses.replace(request, server=launched.address, token=None, tls=None)
        yield _target(own, f"started a server of its own at {launched.address}")


def _target(request: Request, description: str, name: str = "", recorded_name: str = "") -> Target:
    """The servers' addresses go into the braces of `description`."""
    servers = request.present(request.servers)
    if not name and len(next(iter(servers.values())).environments) > 1:
        name = recorded_name
    environment = next(iter(choose_alike(servers, name).values()))
    which = "the server" if len(servers) == 1 else f"{len(servers)} servers"
    where = ", ".join(list(servers)[:4]) + (", ..." if len(servers) > 4 else "")
    return Target(request, environment, description.format(f"{which} at {where}"))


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
