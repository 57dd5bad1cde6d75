"""Opens a vector of environments on one server or many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gymnasium.vector import AutoresetMode

from agentclient.errors import RefusedError
from agentclient.opening import Kwargs, address_or_default, pack_kwargs
from agentclient.servers.addresses import Addresses, ServerList
from agentclient.servers.fleet import Fleet
from agentclient.servers.moving_fleet import MovingFleet
from agentclient.specs import local_spec
from agentclient.stepping.driver import Driver
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import (
    DEFAULT_TIMEOUT,
    ConnectOptions,
    ServedSession,
    Transport,
)
from agentclient.vector_env import (
    DEFAULT_MAX_RESTARTS,
    OnFailure,
    RemoteVectorEnv,
    restart_limit,
    vector_request,
    whole_count,
)
from envserver.wire import envserver_pb2 as pb


def make_vec(
    address: Addresses | None = None,
    num_envs: int = 1,
    *,
    env: str | None = None,
    env_kwargs: Kwargs | Sequence[Kwargs] | None = None,
    transport: Transport = "auto",
    render_mode: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
    servers: int | None = None,
    workers: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    on_failure: OnFailure = "raise",
    max_restarts: int = DEFAULT_MAX_RESTARTS,
    copy: bool = True,
    _private: pb.Open | None = None,
) -> RemoteVectorEnv:
    """Open a vector of environments on one server or many. Its results are `SyncVectorEnv`'s.

    Args:
        address: As for `make`, or "@" and the path of a file of addresses or of a directory in
            which servers announce themselves, or a list of any of these.
        env, transport, render_mode, timeout, token, tls: As for `make`.
        num_envs: How many.
        env_kwargs: As for `make`: one dict for all environments, or a list with one for each.
        servers: Wait, for `timeout` at most, until this many servers answer.
        workers: Processes on each server. By default each environment has its own, unless they
            are known or declared to be safe together: then there is one for each core. It changes
            no result, unless the environments share state, such as a global random generator.
        autoreset_mode: As in Gymnasium.
        on_failure: "restart" replaces a worker whose environment raised, crashed or timed out.
            Its environments report `truncated`, with the cause in `info["env_failure"]`. So do
            those of a lost server, which go on on the others. "replay" also does to the new
            environments all that was done to the old ones, and truncates only those that differ.
        max_restarts: How often in a row an environment may fail without completing an episode.
        copy: If False, `reset` and `step` return observations that the next call overwrites.
    """
    mode = AutoresetMode(autoreset_mode)
    request, restarts = (
        vector_request(num_envs, workers, mode),
        restart_limit(on_failure, max_restarts),
    )
    request.MergeFrom(
        pb.Open(env=env, render_mode=render_mode, env_kwargs=pack_kwargs(env_kwargs, num_envs))
    )
    address = address_or_default(None) if address is None else address
    server_list = ServerList(
        address,
        ConnectOptions(transport, timeout, token, tls),
        None if servers is None else whole_count("servers", servers),
    )
    may_lose_a_server = on_failure == "replay" and not server_list.only
    request.mirrors_journals = may_lose_a_server
    request.MergeFrom(_private or pb.Open())
    fleet = (
        Fleet([ServedSession(server_list.only, request, server_list.options)])
        if server_list.only
        else MovingFleet(server_list, request, tolerant=restarts is not None)
    )
    envs = RemoteVectorEnv(Driver(fleet, mode is not AutoresetMode.DISABLED, restarts), mode, copy)

    def make_again(**kwargs: Any) -> RemoteVectorEnv:  # A spec is saved. Secrets stay out.
        return make_vec_by_spec(**kwargs, token=token, tls=tls)

    environment = fleet.environment
    kwargs: dict[str, Any] = {"address": address, "num_envs": num_envs, "env": environment.name}
    kwargs |= {"env_kwargs": env_kwargs, "transport": transport, "render_mode": render_mode}
    kwargs |= {"timeout": timeout, "servers": servers, "workers": workers, "copy": copy}
    kwargs |= {"autoreset_mode": mode.value, "on_failure": on_failure, "max_restarts": max_restarts}
    entry_point = make_again if token or tls else "agentclient.vector:make_vec_by_spec"
    envs.spec = local_spec(environment, kwargs, vector_entry_point=entry_point)
    return envs


def make_vec_by_spec(max_episode_steps: int | None = None, **options: Any) -> RemoteVectorEnv:
    """For `gymnasium.make_vec(envs.spec)`, which passes on the limit that the server applies."""
    envs = make_vec(**options)
    assert envs.spec is not None
    if max_episode_steps not in (None, envs.spec.max_episode_steps):
        envs.close()
        raise RefusedError("a remote vector's max_episode_steps is its server's to set")
    return envs
