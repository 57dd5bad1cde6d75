"""Remote environments with several agents, behind PettingZoo's two interfaces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

from gymnasium import Space

from agentclient.opening import Kwargs, address_or_default, pack_kwargs
from agentclient.proxy import Proxy
from agentclient.stepping.single import SingleDriver
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import (
    DEFAULT_TIMEOUT,
    ConnectOptions,
    ServedSession,
    Transport,
)
from agentclient.transport.worker import pack
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values

try:
    import pettingzoo
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "make_parallel and make_aec need PettingZoo: pip install 'envserver[pettingzoo]'",
        name=error.name,
    ) from None

M = TypeVar("M", bound="_MultiAgentProxy")


def make_parallel(
    address: str | None = None,
    *,
    env: str | None = None,
    env_kwargs: Kwargs | None = None,
    transport: Transport = "auto",
    render_mode: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
) -> RemoteParallelEnv:
    """Open a server's `pettingzoo.ParallelEnv`. The arguments are those of `make`."""
    options = ConnectOptions(transport, timeout, token, tls)
    return RemoteParallelEnv(_open(pb.PARALLEL, address, env, env_kwargs, render_mode, options))


def make_aec(
    address: str | None = None,
    *,
    env: str | None = None,
    env_kwargs: Kwargs | None = None,
    transport: Transport = "auto",
    render_mode: str | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
) -> RemoteAecEnv:
    """Open a server's `pettingzoo.AECEnv`. The arguments are those of `make`."""
    options = ConnectOptions(transport, timeout, token, tls)
    return RemoteAecEnv(_open(pb.AEC, address, env, env_kwargs, render_mode, options))


def _open(
    interface: pb.Interface,
    address: str | None,
    env: str | None,
    env_kwargs: Kwargs | None,
    render_mode: str | None,
    options: ConnectOptions,
) -> ServedSession:
    request = pb.Open(
        env=env, interface=interface, render_mode=render_mode, env_kwargs=pack_kwargs(env_kwargs, 1)
    )
    return ServedSession(address_or_default(address), request, options)


class _MultiAgentProxy(Proxy):
    observation_spaces: dict[Any, Any]
    action_spaces: dict[Any, Any]

    def __init__(self, session: ServedSession) -> None:
        self._driver = SingleDriver(session)
        worker, environment = self._driver.worker, session.environment
        observations: Any = worker.observations.space
        actions: Any = worker.actions.space
        self._keep(
            metadata=values.unpack(environment.metadata),
            render_mode=environment.render_mode or None,
            observation_spaces=dict(observations.spaces),
            action_spaces=dict(actions.spaces),
        )
        if actions.spaces:  # An environment that makes its agents as it goes has no such list.
            self._keep(possible_agents=list(actions.spaces))

    def _keep(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def observation_space(self, agent: Any) -> Space[Any]:
        return self._space(self.observation_spaces, pb.AgentQuery.OBSERVATION_SPACE, agent)

    def action_space(self, agent: Any) -> Space[Any]:
        return self._space(self.action_spaces, pb.AgentQuery.ACTION_SPACE, agent)

    def _space(self, known: dict[Any, Any], method: pb.AgentQuery.Method, agent: Any) -> Space[Any]:
        """Always the same object, as PettingZoo asks, so that seeding it has an effect."""
        if agent not in known:
            known[agent] = self._query(method, agent)
        space: Space[Any] = known[agent]
        return space

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a public method of the real environment, or read an attribute that is no method."""
        result = super().call(name, *args, **kwargs)
        self._catch_up()
        return result

    def set_attr(self, name: str, value: Any) -> None:
        """Set a public attribute of the real environment."""
        super().set_attr(name, value)
        self._catch_up()

    def _catch_up(self) -> None:
        now = self._query(pb.AgentQuery.ATTRIBUTES, None)
        self._keep(**{name: now[name] for name in self._STATE if name in now})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._STATE and not name.startswith("_"):
            self.set_attr(f"unwrapped.{name}", value)
        else:
            super().__setattr__(name, value)

    def state(self) -> Any:
        return self._query(pb.AgentQuery.STATE, None)

    def _query(self, method: pb.AgentQuery.Method, agent: Any) -> Any:
        packed = pack(self._driver.worker.encoding, agent, "the agent")
        query = pb.AgentQuery(method=method, agent=packed)
        if not (found := self._driver.ask(pb.Command(agent_query=query), None)):
            name = pb.AgentQuery.Method.Name(method).lower()
            raise NotImplementedError(f"the remote environment does not implement {name}")
        return found[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a remote environment cannot be pickled. In place of SuperSuit's concat_vec_envs_v1, "
            "use agentclient.make_parallel_vec, and its as_sb3() for Stable-Baselines3"
        )

    def __enter__(self: M) -> M:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RemoteParallelEnv(_MultiAgentProxy, pettingzoo.ParallelEnv):  # type: ignore[misc]
    """What `make_parallel` returns."""

    _STATE = ("agents",)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        report = self._driver.exchange_reset(seed, options)
        self._keep(agents=report["agents"])
        return report["observations"], report["info"]

    def step(self, actions: Mapping[Any, Any]) -> Any:
        report = self._driver.exchange_step(actions)
        self._keep(agents=report["agents"])
        names = ("observations", "rewards", "terminations", "truncations", "info")
        return tuple(report[name] for name in names)


class RemoteAecEnv(_MultiAgentProxy, pettingzoo.AECEnv):  # type: ignore[misc]
    """What `make_aec` returns."""

    _STATE = (
        *("agents", "agent_selection", "rewards", "_cumulative_rewards"),
        *("terminations", "truncations", "infos"),
    )

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._follow(self._driver.exchange_reset(seed, options))

    def step(self, action: Any) -> None:
        self._follow(self._driver.exchange_step(action))

    def _follow(self, report: dict[str, Any]) -> None:
        report["infos"] = report["info"]
        self._keep(**{name: report[name] for name in self._STATE})

    def observe(self, agent: Any) -> Any:
        return self._query(pb.AgentQuery.OBSERVE, agent)
