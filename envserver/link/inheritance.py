"""What a worker inherits from its host: descriptors, by name, and a mark."""

from __future__ import annotations

import json
import os
import signal
import socket
from collections.abc import Mapping
from typing import Any, Literal

from envserver.link.descriptors import receive_message, send_message
from envserver.link.kernel import kernel
from envserver.text.commandline import python_running

Name = Literal[
    "block",  # These three are the link.
    "spill",
    "pipe",
    "plan",  # A file.
    "control",  # A socket to the server, which no client can reach.
    "program",  # A file from the program that launched the server. See program.py.
    "state",  # A file that a recycled worker leaves to itself.
    "exits",  # A pipe to a host that is not the parent. See worker/keeper.py.
]
Descriptors = dict[Name, int]
LINK: tuple[Name, ...] = ("block", "spill", "pipe")

# On this signal a worker writes where it is to its control socket.
WHERE_SIGNAL = signal.SIGUSR2


def command_line(python: str | None, descriptors: Descriptors) -> list[str]:
    """Of a worker that is executed."""
    return [*python_running("envserver.worker.main", python), json.dumps(descriptors)]


def send_job(peer: socket.socket, job: Mapping[str, Any], descriptors: Descriptors) -> None:
    """To a process that is to fork."""
    send_message(peer, json.dumps([job, [*descriptors]]).encode(), [*descriptors.values()])


def receive_job(peer: socket.socket) -> tuple[dict[str, Any], Descriptors] | None:
    """None once the server has gone."""
    if (message := receive_message(peer)) is None:
        return None
    job, names = json.loads(message[0])
    return job, dict(zip(names, message[1], strict=True))


def file_holding(data: bytes) -> int:
    with os.fdopen(kernel.anonymous_file(), "wb") as file:
        file.write(data)
        return os.dup(file.fileno())


def contents_of(descriptor: int) -> bytes:
    """It leaves the position alone, which other processes share."""
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0)
