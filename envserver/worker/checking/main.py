"""The process of `envserver check`. It is given a Plan, and the number of steps."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from envserver.text.escaping import printable
from envserver.text.specs import is_library
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.wire.program import Program
from envserver.worker.checking.checks import Checks, RuleError
from envserver.worker.errors import RefusedError, SimulatorError
from envserver.worker.groups.multi_agent import interface_of
from envserver.worker.loading.loader import Loader
from envserver.worker.loading.simulators import is_simulator

Check = tuple[str, Callable[[], str]]


def main() -> None:
    plan, steps = Plan.from_json(sys.argv[1]), int(sys.argv[2])
    del sys.argv[1:]
    faulthandler.enable()
    with contextlib.ExitStack() as stack:
        for name, check in _checks(plan, steps, stack):
            print(f"Checking {name}", flush=True)
            try:
                _start_clock(plan)
                print(f"  ok: {printable(check())}", flush=True)
            except Exception as error:
                print(f"  FAILED: {printable(_explain(error))}", flush=True)
                sys.exit(1)


def _start_clock(plan: Plan) -> None:
    """It prints "Timeout" and the stack, and ends the process."""
    faulthandler.dump_traceback_later(plan.timeout or 0, exit=True)


def _checks(plan: Plan, steps: int, stack: contextlib.ExitStack) -> Iterator[Check]:
    make, made = functools.partial(Loader(plan, Program()).make, 0), []

    def make_first() -> str:
        if plan.offer.native_vector:
            raise RuleError("only single environments can be checked; leave out --native-vector")
        made.append(env := stack.enter_context(contextlib.closing(make())))
        return f"it observes {env.observation_space}, and acts in {env.action_space}"

    yield f"that {plan.offer.name} can be made", make_first
    if (interface := interface_of(made[0])) != pb.GYMNASIUM:
        yield "PettingZoo's rules", functools.partial(_of_pettingzoo, make, interface, steps)
        return
    form = "library" if is_library(plan.offer.spec) else "program"
    form = form if is_simulator(plan.offer) else "Python"
    checks = Checks(made[0], make, steps, functools.partial(_start_clock, plan), form)
    yield "its results against its spaces", checks.spaces
    yield "its seeds", checks.seeds
    yield "two copies together", checks.two_copies


def _of_pettingzoo(make: Callable[[], Any], interface: int, steps: int) -> str:
    tests, prefix = (
        importlib.import_module("pettingzoo.test"),
        "parallel_" * (interface == pb.PARALLEL),
    )
    getattr(tests, f"{prefix}api_test")(make(), steps)
    getattr(tests, f"{prefix}seed_test")(make, steps)
    return "it passes PettingZoo's own tests of its interface and its seeds"


def _explain(error: Exception) -> str:
    if isinstance(error, SimulatorError):
        return f"it {error}\n{error.details}".rstrip()
    if isinstance(error, RuleError | RefusedError | WireError):
        return str(error)
    return f"it raised an exception.\n{traceback.format_exc()}"
