"""Turns a client's Open into the plans of its workers, or refuses it."""

from __future__ import annotations

import dataclasses
import difflib
import math

from envserver.host.host import Host
from envserver.host.interpreters import user_chose_threads
from envserver.host.refusals import Reason, RefusalError, invalid
from envserver.wire import PROTOCOL_VERSION
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Kind, Offer, Plan
from envserver.wire.worker_sizes import divide_evenly

_INTERFACES = {
    pb.GYMNASIUM: "a Gymnasium environment; open it with make or make_vec",
    pb.PARALLEL: "PettingZoo's ParallelEnv; open it with make_parallel or make_parallel_vec",
    pb.AEC: "a PettingZoo environment with turns (AEC); open it with make_aec",
}


def check_basics(request: pb.Open) -> None:
    if request.protocol_version > PROTOCOL_VERSION:
        raise RefusalError(
            Reason.FAILED_PRECONDITION,
            f"the client speaks protocol version {request.protocol_version} and this server "
            f"speaks version {PROTOCOL_VERSION}; upgrade the server",
        )
    if not request.timeout_seconds >= 0:
        raise invalid("the timeout must be a positive number of seconds")


def plan_session(host: Host, request: pb.Open) -> Plan:
    """What all its workers have in common."""
    plan = _find(host.plans, request.env)
    name = plan.offer.name
    environment = host.environments[name]
    is_vector = request.HasField("vector")
    if request.interface != environment.interface or (
        is_vector and environment.interface == pb.AEC
    ):
        raise invalid(f"{name} is {_INTERFACES[environment.interface]}")
    _check_kwargs(plan.offer, request)
    modes, mode = environment.render_modes, request.render_mode
    if mode and mode not in modes and mode.removesuffix("_list") not in modes:
        raise invalid(f"{name} has no render mode {mode[:50]!r}; it has {list(modes)}")
    if host.renderable and not mode:
        mode = next((each for each in ("rgb_array", "ansi") if each in modes), "")
    plan = dataclasses.replace(
        plan,
        render_mode=mode or None,
        may_not_render=mode != request.render_mode,
        own_client=request.own_client,
        mirrors_journals=request.mirrors_journals,
        timeout=None
        if host.debug or request.timeout_seconds == math.inf
        else request.timeout_seconds,
    )
    if not is_vector:
        if plan.offer.native_vector:
            raise invalid(f"{name} is served as a native vector; open it with make_vec")
        if request.multiplexed:  # Unless it is recycled, no successor needs its sources' digests.
            restarts = plan.restarts if plan.max_memory else None
            return dataclasses.replace(plan, spins=False, restarts=restarts)
        return plan
    vector = request.vector
    if vector.num_envs < 1 or vector.first_env + vector.num_envs >= 2**32:
        raise invalid("a vector needs at least one environment, numbered below 2**32")
    if vector.autoreset not in pb.Vector.Autoreset.values():
        raise invalid(f"this server knows no autoreset mode {vector.autoreset}")
    return dataclasses.replace(
        plan,
        session_first_env=vector.first_env,
        autoreset=vector.autoreset,
        vector_rewards=vector.vector_rewards,
    )


def _find(plans: dict[str, Plan], name: str) -> Plan:
    if not name:
        return next(iter(plans.values()))
    if name not in plans:
        close = difflib.get_close_matches(name[:200], plans, n=1)
        raise RefusalError(
            Reason.NOT_FOUND,
            f"the server offers no environment {name[:200]!r}"
            + (f" (did you mean {close[0]}?)" if close else "")
            + f"; it offers {', '.join(plans)}",
        )
    return plans[name]


def _check_kwargs(offer: Offer, request: pb.Open) -> None:
    count = 1 if offer.native_vector else request.vector.num_envs or 1
    if len(request.env_kwargs) not in (0, 1, count):
        raise invalid(f"{offer.name} takes one set of env_kwargs here, or {count}")
    for name in {name for each in request.env_kwargs for name in each.values}:
        if name not in offer.allowed_kwargs:
            allowed = ", ".join(offer.allowed_kwargs) or "none"
            raise invalid(
                f"{offer.name} takes no argument {name[:50]!r} from clients (allowed: {allowed}); "
                "its server needs --allow-kwarg for that"
            )


def worker_sizes(host: Host, offer: Offer, vector: pb.Vector) -> list[int]:
    count, asked = vector.num_envs or 1, list(vector.worker_sizes)
    fixed = [count] if offer.native_vector else [1] * count if offer.isolate else None
    if asked and (sum(asked) != count or not all(asked) or fixed not in (None, asked)):
        raise invalid(f"{offer.name} cannot be divided among workers as was asked")
    usual = host.cpus if host.environments[offer.name].shareable else count
    return asked or fixed or divide_evenly(count, vector.workers or usual)


def is_left_to_the_host(offer: Offer, vector: pb.Vector) -> bool:
    """Whether nobody has said how a vector is to be divided."""
    return not (vector.workers or vector.worker_sizes or offer.native_vector or offer.isolate)


def plan_workers(host: Host, plan: Plan, sizes: list[int], request: pb.Open) -> list[Plan]:
    # More threads change the last bits of sums, so in a vector they must not follow its division.
    is_alone = plan.kind is Kind.SINGLE and not request.multiplexed
    threads = host.cpus if is_alone and not user_chose_threads() else None
    checks = is_left_to_the_host(plan.offer, request.vector)
    kwargs = [{k: v.hex() for k, v in each.values.items()} for each in request.env_kwargs]
    plans, first = [], 0
    for index, size in enumerate(sizes):
        own = kwargs[first : first + size] if len(kwargs) > 1 else kwargs
        plans.append(
            dataclasses.replace(
                plan,
                worker_sizes=(*sizes,),
                worker=index,
                threads=threads,
                env_kwargs=own,
                checks_sharing=checks and size > 1,
            )
        )
        first += size
    return plans
