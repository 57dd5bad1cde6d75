"""How a server divides environments among workers, and a client on behalf of an absent server."""

import itertools

from envserver.wire import envserver_pb2 as pb

SHARING_REMEDIES = (
    "Each environment gets a process of its own. If they can share one, pass `workers`, or declare "
    'metadata = {"shareable": True} on their class'
)


def divide_evenly(count: int, parts: int) -> list[int]:
    """Sizes that differ by one at most, none of them 0."""
    parts = min(parts, count)
    return [b - a for a, b in itertools.pairwise(count * i // parts for i in range(parts + 1))]


def has_a_process_each(environment: pb.Environment, workers: int) -> bool:
    """`workers` is the number that was asked for, or 0."""
    source = environment.source
    return source.isolate or not (workers or environment.shareable or source.native_vector)
