"""`envserver check`. The checks run in a process of their own, which may crash or hang."""

from __future__ import annotations

import contextlib
import os
import secrets
import subprocess

from envserver.host.families import end_families
from envserver.host.interpreters import choose_pythons, variables_for
from envserver.server.offer_flags import add_offer_flags, check_offers
from envserver.text.commandline import Parser, python_running, whole_number
from envserver.wire.failures import how_it_ended
from envserver.wire.plan import MARK_VARIABLE, Plan


def run_check_command(arguments: list[str]) -> int:
    """Returns the exit code."""
    parser = Parser(
        prog="envserver check",
        description="Test an environment or a simulator: its spaces, whether a seed repeats its "
        "episodes, and whether two copies can share a process.",
    )
    add_offer_flags(parser)
    add = parser.add_argument
    add("--steps", type=whole_number(1), default=300, metavar="N", help="default: %(default)s")
    add(
        "--timeout",
        type=whole_number(1),
        default=120,
        metavar="SECONDS",
        help="for any one call (default: %(default)s)",
    )
    flags = parser.parse_args(arguments)
    try:
        check_offers(flags.offers, recycling=False)
        choose_pythons(flags.offers)
    except ValueError as error:
        parser.error(str(error))
    plans = [Plan(each, 2**28, worker_sizes=(1,), timeout=flags.timeout) for each in flags.offers]
    return max(_check(plan, flags.steps) for plan in plans)


def _check(plan: Plan, steps: int) -> int:
    python, mark = plan.offer.python, f"{secrets.token_hex(8)}/"
    command = [
        *python_running("envserver.worker.checking.main", python),
        plan.to_json(),
        str(steps),
    ]
    variables = {**os.environ, **variables_for(python), MARK_VARIABLE: mark}
    code = 130
    try:
        with contextlib.suppress(KeyboardInterrupt):
            code = subprocess.call(command, env=variables, stdin=subprocess.DEVNULL)
    finally:
        end_families([], [mark], set())
    if code not in (0, 1, 130):
        verb, how = how_it_ended(code)
        print(f"FAILED: its process {verb}{how}, in the check that was begun last.")
    return code if code == 130 else int(code != 0)
