"""Turns an exception in a worker into the Failure that its client gets."""

from __future__ import annotations

import traceback
from typing import Any

from envserver.link.block import ROW
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import failure, suspects
from envserver.wire.plan import Plan
from envserver.worker import packing
from envserver.worker.errors import (
    DifferenceError,
    NoAttributeError,
    RefusedError,
    SimulatorError,
    UnsendableError,
)

_PACKAGES = {
    "ale_py": "ale-py",
    "cv2": "opencv-python-headless",
    "gymnasium_robotics": "gymnasium-robotics",
    "highway_env": "highway-env",
    "imageio": "imageio",
    "minigrid": "minigrid",
    "mo_gymnasium": "mo-gymnasium",
    "mpe2": "mpe2",
    "pettingzoo": "pettingzoo",
    "stable_retro": "stable-retro",
}
# By what the exception says, as it may come from anywhere among the wrappers.
_REMEDIES = {
    "(expected 5, got 4)": "In Gymnasium, `step` returns five values: observation, reward, "
    "terminated, truncated and info",
    "unexpected keyword argument 'seed'": "In Gymnasium, `reset` takes `seed` and `options`",
    "multiple emulator instances": "Give each a process, by leaving out `workers`",
}


def explain(error: Exception, plan: Plan, words: Any, when: str) -> pb.Failure:
    """It knows only the worker's own classes, which no environment raises, as anything special."""
    running, words[ROW] = words[ROW], 0
    if isinstance(error, UnsendableError) and error.row is not None:
        running = error.row + 1
    envs = suspects(plan.first_env, plan.num_envs, running)
    if isinstance(error, RefusedError):
        return failure(pb.Failure.REFUSED, str(error))
    if isinstance(error, UnsendableError):
        return failure(pb.Failure.RAISED, str(error), envs)
    if isinstance(error, SimulatorError):
        explained = failure(error.kind, error.describe(when), envs, error.details)
        explained.signal = error.signal
        return explained
    if isinstance(error, DifferenceError):
        explained = failure(pb.Failure.DIFFERED, f"differs from its recording: {error}", envs)
        explained.step = error.step
        return explained
    kind, cause = pb.Failure.RAISED, error
    if isinstance(error, NoAttributeError):
        if not isinstance(error.__cause__, Exception):
            return failure(pb.Failure.NO_ATTRIBUTE, str(error), envs)
        kind, cause = pb.Failure.NO_ATTRIBUTE, error.__cause__
    summary = "".join(traceback.format_exception_only(cause)).strip()
    if isinstance(cause, SyntaxError):  # Its other lines quote the source.
        summary = summary.splitlines()[-1]
    what = f"failed {when}: {summary}{_hint(cause, summary, plan)}"
    explained = failure(kind, what, envs, "".join(traceback.format_exception(cause)))
    explained.exception = _pack_exception(cause) if plan.original else b""
    return explained


def describe_exception(error: Exception) -> list[Any]:
    """Its class, its arguments and its attributes."""
    attributes = vars(error).copy()
    if isinstance(error, OSError):
        attributes |= {name: getattr(error, name) for name in ("errno", "strerror", "filename")}
    return [type(error), error.args, attributes]


def _pack_exception(error: Exception) -> bytes:
    """As much of it as can be sent."""
    forms = [describe_exception(error), *([each] for each in type(error).mro())]
    return packing.pack(next(filter(packing.can_pack, forms)))


def _hint(error: Exception, summary: str, plan: Plan) -> str:
    for each in (error, error.__cause__):
        if isinstance(each, ModuleNotFoundError) and each.name in _PACKAGES:
            pip = f"{plan.offer.python} -m pip" if plan.offer.python else "pip"
            return f". Install it where the server runs: {pip} install {_PACKAGES[each.name]}"
    return next((f". {remedy}" for sign, remedy in _REMEDIES.items() if sign in summary), "")
