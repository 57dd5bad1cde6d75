"""The `replay` command. The environment runs in a process of its own, which may crash or hang."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from agentclient.cli.flags import add_source_flags, seconds, source_from
from agentclient.errors import RunError
from agentclient.recording import Recording
from agentclient.servers.sources import source_to_start
from envserver.host.families import end_families
from envserver.host.interpreters import choose_pythons, variables_for
from envserver.text.commandline import Parser, python_running
from envserver.text.escaping import one_line, printable
from envserver.text.specs import DROP_IN, EXEC, command_in, default_name
from envserver.wire import envserver_pb2 as pb
from envserver.wire.failures import how_it_ended
from envserver.wire.plan import MARK_VARIABLE, Offer, Plan

# It leaves when the program does, and otherwise shows where that has stopped.
_GDB_COMMANDS = """\
set debuginfod enabled off
set pagination off
set confirm off
run
if $_isvoid($_exitcode)
  backtrace 12
else
  quit $_exitcode
end
"""


def replay(parser: Parser, arguments: list[str]) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a recording, such as one in a run's failures/")
    debuggers = parser.add_mutually_exclusive_group().add_argument
    debuggers("--debug", action="store_true", help="stop in pdb at the step that failed")
    debuggers("--gdb", action="store_true", help="run a native simulator under gdb")
    add("--python", metavar="PATH", help="run the environment in this Python")
    add(
        "--timeout", type=seconds, metavar="SECONDS", help="for any one call (default: as recorded)"
    )
    about = "The recording says which. Code that it names runs only if you name it here too."
    add_source_flags(parser.add_argument_group("environment", about))
    flags = parser.parse_args(arguments)
    recording = Recording.load(flags.file)
    plan = _plan(recording._message, flags)
    print(f"Replaying {len(recording):,} steps of {one_line(recording.env)}", flush=True)
    if recording.failure:
        print(f"The recording ends with: {one_line(recording.failure)}", flush=True)
    code, progress = _run(plan, flags)
    sys.exit(_report(recording._message, code, progress, flags.gdb))


def _plan(recording: pb.Recording, flags: argparse.Namespace) -> Plan:
    given = source_from(flags)
    if recording.source.spec == DROP_IN and not (given and given.spec):
        raise RunError(
            f"{flags.file} is from a drop-in vector. Name a function that makes its environment, "
            "with --env FILE.py:NAME"
        )
    source = source_to_start(recording.source, given, flags.file)
    offer = Offer(default_name(source.spec), source.spec, python=flags.python)
    offer.kwargs, offer.wrappers = source.kwargs[:], source.wrappers[:]
    offer.preset, offer.preset_options = source.preset or None, source.preset_options[:]
    try:
        choose_pythons([offer])
    except ValueError as error:
        raise RunError(str(error)) from None
    is_debugging = flags.debug or flags.gdb
    timeout = recording.timeout_seconds if flags.timeout is None else flags.timeout
    return Plan(
        offer,
        max_message=2**28,
        autoreset=pb.Vector.DISABLED,  # As one of a vector, which PettingZoo's have been.
        session_first_env=recording.env_index,
        render_mode=recording.render_mode or None,
        timeout=timeout if 0 < timeout < 1e6 and not is_debugging else None,
        debug=is_debugging,
        env_kwargs=[{name: each.hex() for name, each in recording.env_kwargs.values.items()}],
    )


def _run(plan: Plan, flags: argparse.Namespace) -> tuple[int, pb.ReplayProgress]:
    mark, gdb = f"{secrets.token_hex(8)}/", []
    with tempfile.TemporaryDirectory() as folder:
        (progress := Path(folder, "progress")).touch()
        if flags.gdb:
            if not shutil.which("gdb"):
                raise RunError("--gdb needs gdb, which is not installed")
            (commands := Path(folder, "commands")).write_text(_GDB_COMMANDS)
            gdb = ["gdb", "--quiet", "-x", str(commands), "--args"]
            if (program := command_in(plan.offer.spec)) is not None:  # `env` can start a script.
                spec, gdb = f"{EXEC}{shlex.join([*gdb, 'env'])} {program}", []
                plan = dataclasses.replace(plan, offer=dataclasses.replace(plan.offer, spec=spec))
        command = [*gdb, *python_running("envserver.worker.replay_main", plan.offer.python)]
        command += [plan.to_json(), str(flags.file), str(progress), "pdb" * flags.debug]
        variables = {**os.environ, **variables_for(plan.offer.python), MARK_VARIABLE: mark}
        with contextlib.ExitStack() as stack:
            stack.callback(end_families, [], [mark], set())
            if plan.debug:  # Ctrl-C is for the debugger.
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, _ignore))
            code = subprocess.call(command, env=variables)
        data = progress.read_bytes()
    return code, pb.ReplayProgress.FromString(data[4:][: int.from_bytes(data[:4], "little")])


def _ignore(*signal_arguments: object) -> None:
    """Unlike SIG_IGN, a child does not inherit it."""


def _report(recording: pb.Recording, code: int, progress: pb.ReplayProgress, gdb: bool) -> int:
    """Returns the exit code: 1 if it failed, and otherwise 2 if it differed."""
    before, now = recording.failure, progress.failure
    if progress.HasField("failure") and now.kind == pb.Failure.REFUSED:
        raise RunError(now.message)
    if progress.difference:
        print(f"The replay differs from the recording: {printable(progress.difference)}.")
    if progress.has_finished and not progress.HasField("failure"):
        if recording.HasField("failure"):
            print("The failure did not come again.")
        elif not progress.difference:
            print("Every result is as it was recorded.")
        return 2 if progress.difference else 0
    if progress.HasField("failure"):
        print(printable(now.traceback), end="")
    elif gdb:
        now = pb.Failure(kind=before.kind, signal=before.signal, message="it stopped in gdb")
    elif code == 1 and before.kind == pb.Failure.TIMED_OUT:  # As faulthandler ends it.
        now = pb.Failure(kind=before.kind, message="it timed out")
    else:
        what = "".join(("its process ", *how_it_ended(code)))
        now = pb.Failure(kind=pb.Failure.CRASHED, signal=max(-code, 0), message=what)
    is_same = now.kind == before.kind and (gdb or now.signal == before.signal)
    is_same &= recording.HasField("failure") and (progress.is_at_end or not recording.events)
    where = f"at step {progress.steps:,}" if progress.is_made else "before the first reset"
    print(f"{'The failure came again' if is_same else 'Another failure came'} {where}: ", end="")
    print(printable(now.message))
    return 1
