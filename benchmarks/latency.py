"""How long does one CartPole step take, in process and across each boundary?

python benchmarks/latency.py
"""

from __future__ import annotations

import contextlib
import multiprocessing
import queue
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import grpc
import gymnasium
import numpy as np
from timing import alternate, ratio, table

import agentclient
from envserver.wire.timing import stepper

ENV = "CartPole-v1"
RESET = b"r"


def serve_bare(pipe: Connection) -> None:
    """The least that gRPC can do: raw bytes on one stream, and the environment in its handler."""

    def session(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        env = gymnasium.make(ENV)
        for request in requests:
            if request == RESET:
                yield env.reset()[0].tobytes()
            else:
                observation, reward, terminated, truncated, _ = env.step(request[0])
                yield struct.pack("d??", reward, terminated, truncated) + observation.tobytes()

    methods: Any = {"Session": grpc.stream_stream_rpc_method_handler(session)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Bare", methods)]
    )
    pipe.send(server.add_insecure_port("127.0.0.1:0"))
    server.start()
    server.wait_for_termination()


class BareStream(gymnasium.Env[Any, Any]):
    def __init__(self) -> None:
        self.action_space = gymnasium.spaces.Discrete(2)
        ours, theirs = multiprocessing.Pipe()
        self._server = multiprocessing.get_context("spawn").Process(
            target=serve_bare, args=(theirs,)
        )
        self._server.start()
        self._channel = grpc.insecure_channel(
            f"127.0.0.1:{ours.recv()}", [("grpc.enable_http_proxy", 0)]
        )
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies = self._channel.stream_stream("/Bare/Session")(iter(self._requests.get, None))

    def reset(self, **_: Any) -> Any:
        self._requests.put(RESET)
        return np.frombuffer(next(self._replies), np.float32), {}

    def step(self, action: Any) -> Any:
        self._requests.put(bytes([action]))
        reply = next(self._replies)
        return np.frombuffer(reply, np.float32, offset=10), *struct.unpack_from("d??", reply), {}

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()
        self._server.terminate()


def main() -> None:
    with contextlib.ExitStack() as stack:
        # First, because it forks.
        asynchronous = gymnasium.make_vec(ENV, 1, vectorization_mode="async")
        stack.callback(asynchronous.close)
        address = stack.enter_context(agentclient.launch(ENV)).address
        singles = {
            "in process": gymnasium.make(ENV),
            "shared memory": agentclient.make(address, transport="shm"),
            "gRPC": agentclient.make(address, transport="grpc"),
            "bare grpcio stream": BareStream(),
        }
        contenders = {name: stepper(stack.enter_context(env)) for name, env in singles.items()}
        contenders["AsyncVectorEnv"] = stepper(asynchronous)
        times = alternate(contenders, rounds=40, seconds=0.08)
    rows = [
        [name, *(f"{1e6 * each:.1f}" for each in np.percentile(np.concatenate(rounds), [50, 99]))]
        for name, rounds in times.items()
    ]
    print(table([f"one {ENV} step", "median µs", "p99 µs"], rows), end="\n\n")
    for over, under in [
        ("AsyncVectorEnv", "shared memory"),
        ("shared memory", "in process"),
        ("gRPC", "bare grpcio stream"),
    ]:
        print(f"- {over} / {under}: {ratio(times[over], times[under]):.2f}")


if __name__ == "__main__":
    main()
