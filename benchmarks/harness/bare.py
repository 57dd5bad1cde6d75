"""The least that a socket or grpcio can do for a step: raw bytes, and no worker in between."""

from __future__ import annotations

import multiprocessing
import queue
import socket
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import grpc
import gymnasium
import numpy as np

Make = Callable[[], gymnasium.Env[Any, Any]]

RESET = 255  # In place of an action.
SCALARS = struct.Struct("d??")
GRPC_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def answer(env: gymnasium.Env[Any, Any], action: int) -> tuple[bytes, memoryview]:
    if action == RESET:
        return SCALARS.pack(0, False, False), env.reset()[0].data
    observation, reward, terminated, truncated, _ = env.step(action)
    return SCALARS.pack(reward, terminated, truncated), observation.data


class Bare(gymnasium.Env[Any, Any]):
    """For an environment with a Discrete action and a flat array as its observation."""

    def __init__(self, make: Make) -> None:
        env = make()
        self.action_space, self.observation_space = env.action_space, env.observation_space
        ours, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self._server = context.Process(target=self.serve, args=(make, theirs), daemon=True)
        self._server.start()
        self.connect(ours.recv())

    def reset(self, **_: Any) -> Any:
        return self.step(RESET)[0], {}

    def step(self, action: Any) -> Any:
        reply = self.exchange(bytes([action]))
        observation = np.frombuffer(reply, self.observation_space.dtype, offset=SCALARS.size)
        return observation, *SCALARS.unpack_from(reply), {}

    def close(self) -> None:
        self._server.terminate()


class BareSocket(Bare):
    @staticmethod
    def serve(make: Make, pipe: Connection) -> None:
        env, listener = make(), socket.create_server(("127.0.0.1", 0))
        pipe.send(listener.getsockname()[1])
        connection, _ = listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while request := connection.recv(1):
            connection.sendmsg(answer(env, request[0]))

    def connect(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._size = SCALARS.size + self.observation_space.sample().nbytes

    def exchange(self, request: bytes) -> Any:
        self._socket.send(request)
        return self._socket.recv(self._size, socket.MSG_WAITALL)


class BareGrpc(Bare):
    @staticmethod
    def serve(make: Make, pipe: Connection) -> None:
        env = make()

        def session(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
            for request in requests:
                yield b"".join(answer(env, request[0]))

        methods: Any = {"Session": grpc.stream_stream_rpc_method_handler(session)}
        handler = grpc.method_handlers_generic_handler("Bare", methods)
        server = grpc.server(ThreadPoolExecutor(1), [handler])
        pipe.send(server.add_insecure_port("127.0.0.1:0"))
        server.start()
        server.wait_for_termination()

    def connect(self, port: int) -> None:
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", GRPC_OPTIONS)
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies = self._channel.stream_stream("/Bare/Session")(iter(self._requests.get, None))

    def exchange(self, request: bytes) -> Any:
        self._requests.put(request)
        return next(self._replies)

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()
        super().close()
