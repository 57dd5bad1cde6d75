"""Several workers' commands or results share a gRPC message, as far as the size limit allows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from google.protobuf.message import Message

# What gRPC allows on top of the stated limit, for the fields around a command or a result.
ENVELOPE_BYTES = 4096

M = TypeVar("M", bound=Message)


def within_limit(messages: list[M], limit: int) -> Iterator[list[M]]:
    """Runs of `messages`, each at most `limit` bytes long unless it is a single message."""
    if len(messages) == 1:
        yield messages
        return
    run: list[M] = []
    total = 0
    for message in messages:
        size = message.ByteSize() + 8
        if run and total + size > limit:
            yield run
            run, total = [], 0
        run.append(message)
        total += size
    if run:
        yield run
