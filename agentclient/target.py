"""Which servers a command uses: those named, the default one, or some that it starts."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium
from gymnasium.vector import AutoresetMode

from agentclient.cluster import Cluster
from agentclient.env import RemoteEnv, open_env
from agentclient.errors import NoServerError, RefusedError
from agentclient.opening import address_or_default
from agentclient.servers.addresses import Addresses, Answers, ServerList
from agentclient.servers.launching import LaunchedServer, PathLike, worker_flags
from agentclient.servers.placement import choose_alike
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import DEFAULT_TIMEOUT, ConnectOptions, Transport
from agentclient.vector import make_vec
from agentclient.vector_env import DEFAULT_MAX_RESTARTS, OnFailure, RemoteVectorEnv
from envserver.text.pairs import parse_pairs
from envserver.text.specs import command_in
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import encode_space
from envserver.wire.program import Program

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
    # These are for a server that starts on this machine.
    python: PathLike | None = None
    debug: bool = False
    program: Program | None = None

    def answers(self, count: int | None = None) -> Answers:
        """Those of all the servers, once `count` answer."""
        given = address_or_default(None) if self.server is None else self.server
        return ServerList(given, self.connect_options(), count).gather()

    def connect_options(self) -> ConnectOptions:
        return ConnectOptions(self.transport, self.timeout, self.token, self.tls)

    def present(self, count: int | None = None) -> dict[str, pb.Server]:
        return {at: each for at, each in self.answers(count).items() if isinstance(each, pb.Server)}


def ray_resources(cpus: int | None, gpus: float | None) -> dict[str, float]:
    return {name: count for name, count in {"num_cpus": cpus, "num_gpus": gpus}.items() if count}


@dataclass(frozen=True)
class Target:
    """One environment, on one server or alike on several."""

    request: Request
    environment: pb.Environment
    description: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)  # For its sessions to pass.

    @property
    def registered_id(self) -> str | None:
        """The id with which `gymnasium.make` gives this very environment here, if there is one."""
        source = self.environment.source
        is_bare = source == pb.Source(spec=source.spec) and source.spec in gymnasium.registry
        return source.spec if is_bare else None

    def autoreset_mode(self, preferred: AutoresetMode) -> AutoresetMode:
        if self.environment.HasField("native_autoreset"):
            return AutoresetMode[pb.Vector.Autoreset.Name(self.environment.native_autoreset)]
        return preferred

    def open_vector(
        self,
        num_envs: int,
        render_mode: str | None = None,
        on_failure: OnFailure = "restart",
        **more: Any,
    ) -> RemoteVectorEnv:
        """For a learner: without reset steps, if that is possible."""
        return make_vec(
            num_envs=num_envs,
            workers=self.request.workers,
            autoreset_mode=self.autoreset_mode(AutoresetMode.SAME_STEP),
            on_failure=on_failure,
            max_restarts=self.request.max_restarts,
            **self.options(render_mode) | more,
        )

    def open_for_evaluation(self) -> RemoteEnv:
        request = self.request
        address = next(iter(request.present(request.servers and 1)))
        name, kwargs = self.environment.name, self.env_kwargs or None
        return open_env(address, name, kwargs, None, request.connect_options(), is_evaluation=True)

    def options(self, render_mode: str | None = None) -> dict[str, Any]:
        """The arguments that `make` and `make_vec` share."""
        request = self.request
        return {
            "address": request.server,
            "env": self.environment.name,
            "env_kwargs": self.env_kwargs or None,
            "render_mode": render_mode,
            **{key: getattr(request, key) for key in ("transport", "timeout", "token", "tls")},
        }


class Recorded(Protocol):
    """What a config file knows about the environment."""

    @property
    def name(self) -> str:
        """The one under which its server offered it."""

    def source_to_start(self, given: pb.Source | None) -> pb.Source | None:
        """What a server of our own is to serve."""

    def kwargs_to_pass(self, environment: pb.Environment) -> list[str]:
        """The K=V pairs with which a running server's environment becomes the recorded one."""


@contextlib.contextmanager
def find_target(request: Request, recorded: Recorded | None = None) -> Iterator[Target]:
    _check(request)
    if request.server is not None:
        given = request.source or pb.Source()
        target = _target(request, "using {}", given.spec, recorded.name if recorded else "")
        earlier = recorded.kwargs_to_pass(target.environment) if recorded else []
        yield _with_kwargs(target, [*earlier, *given.kwargs])
        return
    source = recorded.source_to_start(request.source) if recorded else request.source
    if request.ray is not None:
        source = source or pb.Source(spec=_DEFAULT_ENV)
        count, timeout = request.servers or 1, request.timeout
        with Cluster(source, count, request.ray, request.resources, timeout) as cluster:
            access: dict[str, Any] = {"token": cluster.token, "tls": cluster.tls}
            own = dataclasses.replace(request, server=cluster.addresses, servers=count, **access)
            yield _target(own, "started {} with Ray")
        return
    if source is None and not (request.python or request.debug):
        try:
            target = _target(
                dataclasses.replace(request, server=address_or_default(None)), "using {}"
            )
        except NoServerError:
            pass
        else:
            yield target
            return
    flags = worker_flags(request.python, request.debug)
    with LaunchedServer(source or pb.Source(spec=_DEFAULT_ENV), flags, request.program) as launched:
        own = dataclasses.replace(request, server=launched.address, token=None, tls=None)
        yield _target(own, f"started a server of its own at {launched.address}")


def _check(request: Request) -> None:
    """Refuses options that contradict each other."""
    named, on_ray = request.server is not None, request.ray is not None
    source = request.source or pb.Source()
    if not source.spec and source != pb.Source(kwargs=source.kwargs if named else ()):
        raise RefusedError("--env-kwarg, --wrapper, --preset and the like need an --env")
    if named and command_in(source.spec) is not None:
        raise RefusedError("only a server's operator names a program; choose it with --env NAME")
    if named and on_ray:
        raise RefusedError("--ray starts servers of its own, so it takes no --server")
    if (request.servers and not (named or on_ray)) or (request.resources and not on_ray):
        raise RefusedError(
            "--servers needs --server or --ray; --ray-cpus and --ray-gpus need --ray"
        )
    if (request.python or request.debug) and (named or on_ray):
        raise RefusedError(
            "--python and --debug are for a server that the command starts on this machine. "
            "A running server takes them on its own command line"
        )
    if named and source != pb.Source(spec=source.spec, kwargs=source.kwargs):
        raise RefusedError(
            "with --server, --env only chooses; its options are the server's, except for an "
            "--env-kwarg that the server allows"
        )


def _with_kwargs(target: Target, pairs: list[str]) -> Target:
    """Arguments may change the spaces, and only an environment that is made with them tells."""
    if not pairs:
        return target
    environment = copy.deepcopy(target.environment)
    try:
        target = dataclasses.replace(target, environment=environment, env_kwargs=parse_pairs(pairs))
    except ValueError as error:
        raise RefusedError(f"--env-kwarg: {error}") from None
    with contextlib.closing(target.open_vector(1)) as envs:
        environment.observation_space.CopyFrom(encode_space(envs.single_observation_space))
        environment.action_space.CopyFrom(encode_space(envs.single_action_space))
    environment.source.kwargs.extend(pairs)  # After the operator's, as the server applies them.
    return target


def _target(request: Request, description: str, name: str = "", recorded_name: str = "") -> Target:
    """The servers' addresses go into the braces of `description`."""
    servers = request.present(request.servers)
    if not name and len(next(iter(servers.values())).environments) > 1:
        name = recorded_name
    environment = next(iter(choose_alike(servers, name).values()))
    which = "the server" if len(servers) == 1 else f"{len(servers)} servers"
    where = ", ".join(list(servers)[:4]) + (", ..." if len(servers) > 4 else "")
    return Target(request, environment, description.format(f"{which} at {where}"))
