"""How long does one CartPole step take, in process and across each boundary?

python -m benchmarks.stepping.latency
"""

from __future__ import annotations

import contextlib
import functools

import gymnasium
import numpy as np
import trustme

import agentclient
from benchmarks.harness.bare import BareGrpc, BareSocket
from benchmarks.harness.serving import serve
from benchmarks.harness.timing import TRANSPORTS, alternate, ratio, table
from envserver.timing import stepper

ENV = "CartPole-v1"
RATIOS = [
    ("shared memory", "in process"),
    ("AsyncVectorEnv", "shared memory"),
    ("tcp", "bare socket"),
    ("gRPC", "tcp"),
    ("gRPC with TLS", "tcp with TLS"),
    ("gRPC", "bare grpcio"),
]


def serve_with_tls(stack: contextlib.ExitStack) -> tuple[str, agentclient.Tls]:
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    cert = stack.enter_context(issued.cert_chain_pems[0].tempfile())
    key = stack.enter_context(issued.private_key_pem.tempfile())
    address, _ = stack.enter_context(serve("--env", ENV, "--tls-cert", cert, "--tls-key", key))
    return address, agentclient.Tls(ca=authority.cert_pem.bytes())


def main() -> None:
    make = functools.partial(gymnasium.make, ENV)
    with contextlib.ExitStack() as stack:
        asynchronous = gymnasium.vector.AsyncVectorEnv([make])  # First, because it forks.
        stack.callback(asynchronous.close)
        plain, _ = stack.enter_context(serve("--env", ENV))
        secure, tls = serve_with_tls(stack)
        singles = {"in process": make()}
        for transport, name in TRANSPORTS.items():
            singles[name] = agentclient.make(plain, transport=transport)
            if transport != "shm":
                singles[f"{name} with TLS"] = agentclient.make(secure, transport=transport, tls=tls)
        singles |= {"bare socket": BareSocket(make), "bare grpcio": BareGrpc(make)}
        contenders = {name: stepper(stack.enter_context(env)) for name, env in singles.items()}
        contenders["AsyncVectorEnv"] = stepper(asynchronous)
        times = alternate(contenders)
    rows = [
        [name, *(f"{1e6 * each:.1f}" for each in np.percentile(np.concatenate(rounds), [50, 99]))]
        for name, rounds in times.items()
    ]
    print(table([f"one {ENV} step", "median µs", "p99 µs"], rows), end="\n\n")
    rows = [[f"{a} against {b}", f"{ratio(times[a], times[b]):.2f}×"] for a, b in RATIOS]
    print(table(["median time", "ratio"], rows))


if __name__ == "__main__":
    main()
