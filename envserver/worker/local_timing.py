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

from envserver.timing import seconds_per_step, stepper
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Offer, Plan
from envserver.wire.program import Program
from envserver.worker.loading.loader import Loader


def main() -> None:
    source, count = pb.Source.FromString(bytes.fromhex(sys.argv[1])), int(sys.argv[2])
    channel = socket.socket(fileno=int(sys.argv[3])).makefile("rw")
    del sys.argv[1:]
    offer = Offer.parse(source.spec)
    for field, value in source.ListFields():
        if field.name != "spec":
            setattr(offer, field.name, value)
    make = Loader(Plan(offer, max_message=2**31, worker_sizes=(count,)), Program()).make
    env: Any
    if offer.native_vector or count == 1:
        env = make(0)
    else:
        env = SyncVectorEnv([functools.partial(make, row) for row in range(count)])
    step = stepper(env)
    for line in channel:
        print(seconds_per_step(step, float(line)), file=channel, flush=True)
    env.close()
