"""Does the hub hold a whole class at once, and in how much memory?

sudo python -m benchmarks.serving.hub_crowd

Everybody signs up, is approved, logs in, and steps a HalfCheetah in real time while watching it.
Those with a workspace step it in a kernel and watch through their viewer and the hub's proxy. The
others use their token from this process, as from a laptop.
"""

import argparse
import collections
import contextlib
import inspect
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

import agentclient
from agentclient.transport.connection import Connection
from benchmarks.harness.timing import table
from envserver.wire import envserver_pb2 as pb
from tests.hub.hubs import Hub
from tests.hub.people import Person

MOST_BYTES = 16e9
LONGEST_SILENCE = 10.0  # Whoever gets no step or no picture for this long counts as dropped.
KINDS = {  # By a part of the process's name or command line.
    "env-worker": "MuJoCo worker",
    "envhub.workspace.main": "JupyterLab",
    "ipykernel_launcher": "kernel",
    "envviewer.cli": "viewer",
    "envhub.gallery.main": "gallery",
    "configurable-http-proxy": "proxy",
    "--data=": "JupyterHub",
    "hub_crowd.py": "this script, with the users who have no workspace",
    "": "shared server and its templates",
}


def steps(env: Any) -> Iterator[None]:
    while True:
        started = time.monotonic()
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        yield
        time.sleep(max(0, started + 1 / env.metadata["render_fps"] - time.monotonic()))


def note_times(events: Iterator[None]) -> list[float]:
    """A list that grows by the time of each event. All processes have the same such clock."""
    times: list[float] = []

    def follow() -> None:
        with contextlib.suppress(Exception):  # It shows as silence.
            for _ in events:
                times.append(time.monotonic())

    threading.Thread(target=follow, daemon=True).start()
    return times


class InWorkspace:
    def __init__(self, person: Person) -> None:
        self.person = person.start_workspace()
        person.run(
            "import agentclient, contextlib, envhub, threading, time\n"
            "from collections.abc import Iterator\nfrom typing import Any\n"
            + "".join(map(inspect.getsource, (steps, note_times)))
        )
        page = person.run("env = agentclient.make(); env.reset(); print(envhub.show(env).src)")
        self.session = page.rpartition("/")[2]
        person.get("viewer/").raise_for_status()

    def start(self) -> None:
        self.person.run("stepped = note_times(steps(env))")
        self.pictures = note_times(self._watch())

    def _watch(self) -> Iterator[None]:
        feed = self.person.connect(f"viewer/ws/watch/{self.session}/0")
        while True:
            if "poses" in json.loads(feed.recv()):
                yield
            feed.send("next")

    def stepped(self) -> list[float]:
        return json.loads(self.person.run("print(stepped)"))


class WithToken:
    def __init__(self, address: str, token: str) -> None:
        self.env = agentclient.make(address, token=token, transport="tcp")
        self.env.reset()
        self.connection = Connection(address, token, None)

    def start(self) -> None:
        (session,) = self.connection.list_sessions().sessions
        views = self.connection.watch(pb.WatchRequest(session_id=session.id))
        self.stepped: Callable[[], list[float]] = note_times(steps(self.env)).copy
        self.pictures = note_times(None for view in views if view.HasField("poses"))


def memory(hub: Hub) -> dict[str, list[int]]:
    """Proportional set sizes, which count a shared page once. Gives up past the limit."""
    sizes = collections.defaultdict(list)
    for process in [psutil.Process(), psutil.Process(hub.process.pid), *hub.processes()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            words = " ".join([process.name(), *process.cmdline()])
            kind = next(kind for part, kind in KINDS.items() if part in words)
            sizes[kind].append(process.memory_full_info().pss)
    if total(sizes) > MOST_BYTES or psutil.virtual_memory().available < 1e9:
        sys.exit(f"Stopped at {total(sizes) / 1e9:.1f} GB, before the machine runs out.")
    return sizes


def total(sizes: dict[str, list[int]]) -> int:
    return sum(map(sum, sizes.values()))


def gather(hub: Hub, users: int, workspaces: int) -> list[InWorkspace | WithToken]:
    admin, crowd = hub.admin(), []
    with ThreadPoolExecutor(2) as pool:
        for first in range(0, users, 10):
            joining = []
            for number in range(first, min(first + 10, users)):
                person = hub.member(f"user{number}", admin)
                if number < workspaces:
                    joining.append(pool.submit(InWorkspace, person))
                else:
                    crowd.append(WithToken(hub.server_address, hub.token(person.name)))
            crowd += [each.result() for each in joining]
            print(f"{len(crowd)} users, {total(memory(hub)) / 1e9:.1f} GB", file=sys.stderr)
    return crowd


def pace(times: list[float], start: float, end: float) -> tuple[float, float]:
    """Events a second, and the longest silence."""
    within = [each for each in times if start < each < end]
    return len(within) / (end - start), np.diff([start, *within, end]).max()


def hold(hub: Hub, crowd: list[Any], seconds: float) -> None:
    for user in crowd:
        user.start()
    people = [user.person for user in crowd if isinstance(user, InWorkspace)]
    samples, waits, start = [], [], time.monotonic()
    psutil.cpu_percent()
    while (now := time.monotonic()) < start + seconds:
        people[len(waits) % len(people)].get("projects").raise_for_status()
        waits.append(time.monotonic() - now)
        if len(waits) % 10 == 1:
            samples.append(memory(hub))
        time.sleep(2)
    busy, end = psutil.cpu_percent(), time.monotonic()
    peak = max(*samples, memory(hub), key=total)
    report_memory(peak)
    report_pace(crowd, start, end)
    print(
        f"\n{len(crowd)} users for {end - start:.0f} s, in at most {total(peak) / 1e9:.1f} GB. "
        f"The {psutil.cpu_count()} cores were {busy:.0f}% busy. The Projects page took a median of "
        f"{np.median(waits):.2f} s, and at most {max(waits):.2f} s."
    )


def report_memory(sizes: dict[str, list[int]]) -> None:
    rows = [
        [kind, len(each), *(f"{size / 1e6:,.0f}" for size in (np.mean(each), max(each), sum(each)))]
        for kind in KINDS.values()
        if (each := sizes.get(kind))
    ]
    print(table(["process", "count", "mean MB", "largest MB", "total MB"], rows), end="\n\n")


def report_pace(crowd: list[Any], start: float, end: float) -> None:
    rows = []
    for kind, name in {InWorkspace: "with a workspace", WithToken: "with a token alone"}.items():
        users = [user for user in crowd if isinstance(user, kind)]
        with ThreadPoolExecutor(10) as pool:  # The kernels are slow to answer under this load.
            events = [*pool.map(lambda user: (user.stepped(), user.pictures), users)]
        paces = [[pace(times, start, end) for times in each] for each in events]
        if users:
            rates, silences = np.transpose(paces, (2, 0, 1))
            dropped = np.sum(silences.max(1) > LONGEST_SILENCE)
            medians = [f"{np.median(each):.1f} ({each.min():.1f})" for each in rates.T]
            rows.append([name, len(users), dropped, *medians, f"{silences.max():.1f}"])
    rates = ["steps/s (least)", "pictures/s (least)"]
    print(table(["users", "count", "dropped", *rates, "longest silence, s"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100)
    parser.add_argument("--workspaces", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=300)
    flags = parser.parse_args()
    with Hub("HalfCheetah-v5") as hub:
        hold(hub.start(), gather(hub, flags.users, flags.workspaces), flags.seconds)


if __name__ == "__main__":
    main()
