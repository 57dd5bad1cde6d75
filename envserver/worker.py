"""A worker process: builds its environments, then answers its link until that closes."""

from __future__ import annotations

import contextlib
import faulthandler
import math
import os
import sys
import traceback
from time import perf_counter_ns

from google.protobuf.message import DecodeError

from envserver.commands import Commands, commands_for
from envserver.failures import NoAttributeError, RefusedError, UnsendableError, failure, suspects
from envserver.loading import install_hint
from envserver.offer import Plan
from envserver.recycling import Recycler
from envserver.window import Window
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.link import (
    BUSY_NANOSECONDS,
    FRAME,
    PROTOBUF,
    ROW,
    WATCHED,
    WORKER,
    Link,
    LinkClosedError,
)


def main() -> None:
    """Arguments: the plan, five descriptors for two links, and after recycling the state's."""
    plan = Plan.from_json(sys.argv[1])
    descriptors = [int(each) for each in sys.argv[2:]]
    del sys.argv[1:]  # Some simulators parse it.
    sys.argv[0] = "envserver-worker"
    faulthandler.enable()
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    link = Link(WORKER, descriptors[:3], plan.max_message)
    tap = Link(WORKER, [os.dup(link.fileno()), *descriptors[3:5]], plan.max_message)
    # A simulator's forked child must not hold the links open once the worker has died.
    for each in (link, tap):
        os.register_at_fork(after_in_child=each.close)
    commands = commands_for(plan, link)
    window = Window(plan, link, tap, commands)
    recycler = Recycler(plan, link, commands, window, descriptors[:5])
    try:
        if _start(plan, link, commands, recycler, descriptors[5:]):
            _serve(plan, link, commands, window)
    except LinkClosedError:
        with contextlib.suppress(Exception):
            commands.group.close()
    except SystemExit as leaving:
        # The server reports this by the exit code. Leaving at once keeps a simulator's threads
        # from holding the process, and so the client, in limbo.
        if isinstance(leaving.code, int | None):
            _exit(leaving.code or 0, "")
        _exit(1, f"{leaving.code}\n")
    except BaseException:
        _exit(1, traceback.format_exc())


def _exit(code: int, last_words: str) -> None:
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        print(last_words, end="", file=sys.stderr, flush=True)
    os._exit(code & 0xFF)


def _start(
    plan: Plan, link: Link, commands: Commands, recycler: Recycler, state: list[int]
) -> bool:
    if state:
        recycler.resume(state[0])
        return True
    # The client's timeout starts at the answer to this, so that it leaves out Python's start-up.
    link.post(FRAME, b"")
    link.wait(math.inf)
    link.take()
    try:
        reply = pb.Reply(opened=commands.build())
        recycler.check_room()
    except Exception as error:
        reply = pb.Reply(failure=_explain(error, plan, link, "while it was being made"))
    link.post(PROTOBUF, reply.SerializeToString())
    return reply.HasField("opened")


def _serve(plan: Plan, link: Link, commands: Commands, window: Window) -> None:
    wait, take, post, step = link.wait, link.take, link.post, commands.step
    words, timed, limit = link.words, plan.timed, plan.max_message
    while True:
        while not wait(math.inf, window.asked):
            window.answer()
        command = None
        try:
            kind, message = take()
            if kind != FRAME:
                command = pb.Command.FromString(message)
                message = commands.run(command).SerializeToString()
            elif timed:
                start = perf_counter_ns()
                message = step(message)
                words[BUSY_NANOSECONDS] += perf_counter_ns() - start
            else:
                message = step(message)
            if len(message) > commands.room:
                size = len(message) + limit - commands.room
                raise UnsendableError(
                    None,
                    f"gave a result of {size} bytes, past the limit of {limit}; "
                    "raise the server's --max-message-mb",
                )
        except LinkClosedError:
            raise
        except Exception as error:
            doing = "reset" if commands.group.was_resetting() else _name(command)
            explained = _explain(error, plan, link, f"in {doing}")
            kind, message = PROTOBUF, pb.Result(failure=explained).SerializeToString()
        post(kind, message)
        if words[WATCHED]:  # Only now, while the client is busy with the result.
            window.follow(stepped=kind == FRAME, command=command)


def _name(command: pb.Command | None) -> str:
    if command is None:
        return "step"
    return command.attribute.name[:100] or command.WhichOneof("kind") or "a command"


def _explain(error: Exception, plan: Plan, link: Link, when: str) -> pb.Failure:
    running = link.words[ROW]
    link.words[ROW] = 0
    if isinstance(error, UnsendableError) and error.row is not None:
        running = error.row + 1
    envs = suspects(plan.first_env, plan.num_envs, running)
    if isinstance(error, RefusedError | WireError | DecodeError):
        return failure(pb.Failure.REFUSED, str(error))
    if isinstance(error, NoAttributeError):
        return failure(pb.Failure.NO_ATTRIBUTE, str(error), envs)
    if isinstance(error, UnsendableError):
        return failure(pb.Failure.RAISED, str(error), envs)
    summary = traceback.format_exception_only(error)[-1].strip()
    return failure(
        pb.Failure.RAISED,
        f"failed {when}: {summary}{install_hint(error)}",
        envs,
        "".join(traceback.format_exception(error)),
    )
