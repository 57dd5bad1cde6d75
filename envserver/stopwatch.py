"""Times an offer's environments with no boundary at all, for `agentclient bench`.

It runs as a process of its own, because a client imports no environment code. It is given a Source
and the number of environments. For each line of seconds that it reads from the socket, it steps for
that long and answers with the seconds that one step took.
"""

from __future__ import annotations

import functools
import socket
import sys
from typing import Any

from gymnasium.vector import SyncVectorEnv

from envserver.loading import make_env, make_native_vector
from envserver.offer import Offer
from envserver.wire import envserver_pb2 as pb
from envserver.wire.timing import seconds_per_step, stepper


def main() -> None:
    source, count = pb.Source.FromString(bytes.fromhex(sys.argv[1])), int(sys.argv[2])
    channel = socket.socket(fileno=int(sys.argv[3])).makefile("rw")
    del sys.argv[1:]
    offer = Offer.parse(source.spec)
    for field, value in source.ListFields():
        if field.name != "spec":
            setattr(offer, field.name, value)
    env: Any
    if offer.native_vector:
        env = make_native_vector(offer, count, None)
    else:
        make = functools.partial(make_env, offer, None)
        env = make() if count == 1 else SyncVectorEnv([make] * count)
    step = stepper(env)
    for line in channel:
        print(seconds_per_step(step, float(line)), file=channel, flush=True)
    env.close()
