"""The `bench` command: what does leaving the process cost this environment?"""

from __future__ import annotations

import contextlib
import functools
import json
import socket
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium.vector import AutoresetMode

from agentclient.cli.flags import add_target_flags, request_from
from agentclient.env import make
from agentclient.errors import RefusedError
from agentclient.target import Target, find_target
from agentclient.vector import make_vec
from envserver.core import describe_core
from envserver.text.commandline import Parser, python_running, whole_number
from envserver.text.escaping import one_line
from envserver.timing import PASSES, in_turns, seconds_per_step, stepper
from envserver.wire import envserver_pb2 as pb
from envserver.wire.worker_sizes import has_a_process_each

_LOCAL = "in process"
_NAMES = {"shm": "shared memory", "tcp": "tcp", "grpc": "gRPC"}

Timer = Callable[[float], float]  # Steps for so many seconds, and returns those of one step.


class Way(NamedTuple):
    transport: str
    workers: int


def bench(parser: Parser, arguments: list[str]) -> None:
    add = parser.add_argument
    add("--num-envs", type=whole_number(1), default=8, metavar="N", help="default: %(default)s")
    add("--seconds", type=float, default=1.0, help="to time each way (default: %(default)g)")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add_target_flags(parser, many_servers=False)
    flags = parser.parse_args(arguments)
    if not 0 < flags.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    if flags.server and (len(flags.server) > 1 or flags.server[0].startswith("@")):
        parser.error("bench times one server, given as HOST:PORT")
    with find_target(request_from(flags)) as target, contextlib.ExitStack() as stack:
        name = one_line(target.environment.name)
        print(f"Timing {flags.num_envs} × {name}: {target.description}")
        print(f"This client runs {describe_core()}.\n", flush=True)
        timers = dict(
            _ways(
                target,
                flags.num_envs,
                stack,
                own_server=bool((flags.env or flags.exec) and not flags.server),
            )
        )
        seconds = flags.seconds / PASSES
        found = in_turns({way: functools.partial(each, seconds) for way, each in timers.items()})
    times = {way: statistics.median(each) for way, each in found.items()}
    report = _report(name, flags.num_envs, times, has_a_process_each(target.environment, 0))
    print(f"{'':15}{'workers':>8}{'µs a step':>12}{'steps/s':>12}{'speed':>8}")
    for row in report["results"]:
        speed = f"{row['speed']:.2f}×" if row["speed"] else "-"
        print(
            f"{_NAMES.get(row['transport'], _LOCAL):15}{row['workers'] or '-':>8}"
            f"{1e6 * row['seconds_per_step']:>12,.1f}{row['steps_per_second']:>12,.0f}{speed:>8}"
        )
    print(f"\n{report['advice']}")
    if flags.json:
        flags.json.write_text(json.dumps(report, indent=2) + "\n")


def _ways(
    target: Target, count: int, stack: contextlib.ExitStack, own_server: bool
) -> Iterator[tuple[Way, Timer]]:
    source = target.environment.source
    # What a server says must never make us import anything.
    if (own_server or target.registered_id) and not (
        (source.isolate or source.preset == "retro") and count > 1
    ):
        yield Way(_LOCAL, 0), stack.enter_context(_in_process(source, count))
    cpus = max(server.cpus for server in target.request.present().values())
    counts = {min(count, each) for each in (1, max(cpus // 2, 1), cpus, 2 * cpus)}
    if not target.environment.shareable:
        counts.add(count)  # The default.
    if source.isolate or source.native_vector:
        counts = {1 if source.native_vector else count}
    asked = target.request.transport
    for transport in _NAMES if asked == "auto" else [asked]:
        for workers in sorted(counts):
            options: dict[str, Any] = target.options() | {"transport": transport}
            env: Any
            try:
                if count == 1 and not source.native_vector:
                    env = make(**options)
                else:
                    env = make_vec(
                        num_envs=count,
                        workers=workers,
                        autoreset_mode=target.autoreset_mode(AutoresetMode.NEXT_STEP),
                        **options,
                    )
            except RefusedError:
                if asked == "auto" and transport != "grpc":  # Another host, or no step port.
                    break
                raise
            stack.callback(env.close)
            try:
                step = stepper(env)
            except NotImplementedError as error:
                raise RefusedError(f"bench needs random actions, but {error}") from None
            yield Way(transport, workers), functools.partial(seconds_per_step, step)


@contextlib.contextmanager
def _in_process(source: pb.Source, count: int) -> Iterator[Timer]:
    ours, theirs = socket.socketpair()
    arguments = [source.SerializeToString().hex(), str(count), str(theirs.fileno())]
    with theirs:
        process = subprocess.Popen(
            [*python_running("envserver.worker.local_timing"), *arguments],
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    with process, ours, ours.makefile("rw") as channel:

        def time_steps(seconds: float) -> float:
            print(seconds, file=channel, flush=True)
            if not (answer := channel.readline()):
                raise RefusedError("the environment failed when it was run in process")
            return float(answer)

        yield time_steps


def _report(name: str, count: int, times: dict[Way, float], is_alone: bool) -> dict[str, Any]:
    local = times.get(Way(_LOCAL, 0))
    results = [
        way._asdict()
        | {
            "seconds_per_step": seconds,
            "steps_per_second": count / seconds,
            "speed": local and local / seconds,
        }
        for way, seconds in times.items()
    ]
    remote = {way: seconds for way, seconds in times.items() if way.transport != _LOCAL}
    # Of those within the noise of the fastest, the one with the fewest processes.
    near = [way for way, seconds in remote.items() if seconds <= 1.05 * min(remote.values())]
    best = min(near, key=lambda way: way.workers)
    advice = f"Use {_NAMES[best.transport]} with workers={best.workers}"
    if local is None:
        advice += "."
    elif local >= times[best]:
        advice += f": it is {local / times[best]:.2f} times as fast as in process."
    else:
        advice += (
            f". It adds {1e6 * (times[best] - local):.0f} µs to a step: stay in process unless you "
            "need the isolation, or step more environments at once."
        )
    if is_alone and count > 1:
        advice = _on_sharing(remote, count) or advice
    return {
        "env": name,
        "num_envs": count,
        "core": describe_core(),
        "results": results,
        "best": best._asdict(),
        "advice": advice,
    }


def _on_sharing(times: dict[Way, float], count: int) -> str | None:
    """For an environment whose copies get a process each by default."""
    default = min((way for way in times if way.workers == count), key=times.__getitem__)
    if not (shared := [way for way in times if way.workers < count]):
        return None
    best = min(shared, key=times.__getitem__)
    start = f"Use {_NAMES[default.transport]}. By default each environment has a process of its own"
    if (gain := times[default] / times[best]) < 1.1:
        return f"{start}, and sharing processes would gain nothing."
    return (
        f"{start}. Sharing them, with workers={best.workers}, is {gain:.2f} times as fast. If your "
        "environment keeps no state outside itself, such as in globals or np.random, declare "
        'metadata = {"shareable": True} on its class.'
    )
