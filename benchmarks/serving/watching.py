"""What does being watched cost a session?

python -m benchmarks.serving.watching
"""

import contextlib
import multiprocessing
import threading
import time
from multiprocessing.connection import Connection as Pipe
from typing import Any

import numpy as np

import agentclient
from agentclient.transport.connection import Connection
from benchmarks.harness.timing import table
from envserver.timing import seconds_per_step, stepper
from envserver.wire import envserver_pb2 as pb


def audience(pipe: Pipe, address: str) -> None:
    """For each order, watch until the next. Answer with each watcher's count of pictures."""

    def watch(connection: Connection, session: int, counts: list[int], index: int) -> None:
        try:
            for view in connection.watch(pb.WatchRequest(session_id=session)):
                counts[index] += view.WhichOneof("picture") in ("poses", "image")
        except agentclient.RemoteError:
            pass
        if not closing.is_set():
            counts[index] = -1  # It was dropped.

    closing = threading.Event()
    while True:
        connections = [Connection(address, None, None) for _ in range(pipe.recv())]
        counts = [0] * len(connections)
        closing.clear()
        threads = [
            threading.Thread(
                target=watch, args=(each, each.list_sessions().sessions[0].id, counts, i)
            )
            for i, each in enumerate(connections)
        ]
        for thread in threads:
            thread.start()
        pipe.send(None)
        pipe.recv()
        pipe.send(counts)
        closing.set()
        for connection, thread in zip(connections, threads, strict=True):
            connection.close()
            thread.join()


def measure(env: str, watchers: int, rounds: int, seconds: float, **options: Any) -> list[object]:
    """Each round times the session watched, once they have left, and a twin that nobody watches."""
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(agentclient.launch(env)).address
        ours, theirs = multiprocessing.Pipe()
        others = multiprocessing.get_context("spawn").Process(
            target=audience, args=(theirs, address)
        )
        others.start()
        stack.callback(others.kill)
        step, twin = (
            stepper(stack.enter_context(agentclient.make(address, **options))) for _ in "ab"
        )
        rates, pictures = [], []
        for _ in range(rounds):
            ours.send(watchers), ours.recv()
            watched = seconds_per_step(step, seconds)
            ours.send(None)
            pictures.append(ours.recv())
            time.sleep(0.05 + watchers / 200)  # For the server to notice that they have left.
            alone = seconds_per_step(step, seconds)
            rates.append([alone / watched, seconds_per_step(twin, seconds) / alone])
    dropped = int(np.sum(np.array(pictures) < 0))
    ratios = [f"{each:.2f}×" for each in np.median(rates, 0)]
    return [watchers, f"{np.median(pictures) / seconds:.0f}", dropped, *ratios]


if __name__ == "__main__":
    rows = [
        ["Ant-v5, scene", *measure("Ant-v5", 1, 40, 0.5)],
        ["Ant-v5, scene", *measure("Ant-v5", 100, 5, 3)],
        ["CartPole-v1, frames", *measure("CartPole-v1", 1, 12, 1, render_mode="rgb_array")],
    ]
    header = [
        "session",
        "watchers",
        "pictures/s each",
        "dropped",
        "rate watched",
        "rate afterwards",
    ]
    print(table(header, rows))
