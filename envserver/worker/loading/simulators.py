"""Makes the environment of an offer that is a library, a program, or lives in an old Python."""

from __future__ import annotations

import ast
import os
from pathlib import Path
from typing import Any

from envserver.sdk import SDK_PATH
from envserver.text.specs import command_in, is_library
from envserver.wire.plan import Offer, Plan
from envserver.worker.errors import RefusedError
from envserver.worker.simulators.channel import Channel
from envserver.worker.simulators.env import SimulatorEnv
from envserver.worker.simulators.library import Library
from envserver.worker.simulators.program import Program, read_command


def is_simulator(offer: Offer) -> bool:
    return bool(offer.old_python) or is_library(offer.spec) or command_in(offer.spec) is not None


def make_simulator(plan: Plan, index: int, /, **arguments: Any) -> SimulatorEnv:
    offer = plan.offer
    channel: Channel
    if is_library(offer.spec):
        channel = Library(offer.spec)
    elif (command := command_in(offer.spec)) is not None:
        # So that a Python program can import envserver_program.
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(SDK_PATH)]))
        channel = Program(read_command(command), plan, {"PYTHONPATH": path})
    else:
        assert offer.old_python is not None
        mode = {key: arguments.pop(key) for key in {"render_mode"} & arguments.keys()}
        arguments = {"kwargs": _as_literal(arguments), **mode}
        path = os.pathsep.join([str(Path(offer.old_python).parent), *os.get_exec_path()])
        adapter = [offer.old_python, str(SDK_PATH / "gym_program.py"), offer.spec]
        channel = Program(adapter, plan, {"PATH": path})
    env = SimulatorEnv(channel, index, arguments, plan.max_message)
    env.metadata["shareable"] &= isinstance(channel, Library)  # Programs are to run side by side.
    return env


def _as_literal(arguments: dict[str, Any]) -> str:
    try:
        ast.literal_eval(text := repr(arguments))
    except (SyntaxError, ValueError):
        raise RefusedError("an old Python takes only arguments that are Python literals") from None
    return text
