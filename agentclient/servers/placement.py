"""Which server is to hold which environments. It does no I/O."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from typing import NamedTuple

from agentclient.errors import RefusedError
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.worker_sizes import SHARING_REMEDIES


class Capacity(NamedTuple):
    cpus: int
    room: int  # For more environments.
    held: int = 0  # Of this vector's.
    lacks_workers: bool = False  # It has room for more, if they shared processes.

    @classmethod
    def of(cls, server: pb.Server, held: int = 0, each: int = 0) -> Capacity:
        """`each` is the size of the workers that are to come, if that is settled."""
        sessions, envs, workers = (
            usage.limit - usage.used for usage in (server.sessions, server.envs, server.workers)
        )
        room = min(envs, workers * each) if each else envs
        return cls(
            max(server.cpus, 1),
            room if sessions and workers else 0,
            held,
            each == 1 and room < envs,
        )


def deal(groups: int, size: int, capacities: Mapping[str, Capacity]) -> dict[str, int]:
    """How many groups of `size` environments each server gets, so that all cores are as busy.

    One that gets none is left out.
    """
    if sum(each.room // size for each in capacities.values()) < groups:
        rooms = ", ".join(f"{each.room} at {name}" for name, each in capacities.items())
        raise RefusedError(
            f"there is no room for {groups * size} environments: the servers' limits "
            f"(--max-envs, --max-workers, --max-sessions) leave {rooms}"
            + f". {SHARING_REMEDIES}"
            * any(each.lacks_workers for each in capacities.values())
        )
    counts = dict.fromkeys(capacities, 0)
    turns = [
        ((held + size) / cpus, order, address)
        for order, (address, (cpus, room, held, _)) in enumerate(capacities.items())
        if room >= size
    ]
    heapq.heapify(turns)
    for _ in range(groups):
        _, order, address = heapq.heappop(turns)
        counts[address] += 1
        cpus, room, held, _ = capacities[address]
        if (next_total := (counts[address] + 1) * size) <= room:
            heapq.heappush(turns, ((held + next_total) / cpus, order, address))
    return {address: count for address, count in counts.items() if count}


def choose(address: str, server: pb.Server, name: str, fall_back: bool) -> pb.Environment:
    """The environment of that name. Failing that, its first if it may `fall_back`."""
    for environment in server.environments:
        if environment.name == name:
            return environment
    if fall_back and server.environments:
        return server.environments[0]
    offered = one_line(", ".join(each.name for each in server.environments))
    raise RefusedError(
        f"the server at {address} offers no environment {name!r}; it offers {offered}"
    )


def choose_alike(servers: Mapping[str, pb.Server], name: str) -> dict[str, pb.Environment]:
    """One environment of each server: that of `name`, or else one like the first server's first."""
    chosen: dict[str, pb.Environment] = {}
    for address, server in servers.items():
        first = next(iter(chosen.items()), None)
        chosen[address] = choose(address, server, first[1].name if first else name, not name)
        if first:
            require_alike(*first, address, chosen[address])
    return chosen


def share_spaces(one: pb.Server, other: pb.Server) -> bool:
    """Whether any vector could span both."""
    return any(
        (ours.observation_space, ours.action_space)
        == (theirs.observation_space, theirs.action_space)
        for ours in one.environments
        for theirs in other.environments
    )


def recipe(environment: pb.Environment) -> tuple[object, ...]:
    """How it is made, apart from the place of its file."""
    source = environment.source
    lists = (source.kwargs, source.wrappers, source.preset_options)
    return environment.name, source.preset, *map(list, lists)


def require_alike(address: str, ours: pb.Environment, other: str, theirs: pb.Environment) -> None:
    for kind in ("observation", "action"):
        spaces = [getattr(each, f"{kind}_space") for each in (ours, theirs)]
        if spaces[0] != spaces[1]:
            first, second = (" ".join(str(decode_space(each)).split()) for each in spaces)
            raise RefusedError(
                one_line(
                    f"a vector's servers must have the same spaces, but the {kind}s of {ours.name} "
                    f"at {address} are {first}, and those of {theirs.name} at {other} are {second}",
                    2000,
                )
            )
    if ours.source.native_vector != theirs.source.native_vector:
        raise RefusedError(f"only one of {address} and {other} serves a native vector")
