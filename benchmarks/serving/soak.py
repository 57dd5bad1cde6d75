"""Does the server stay sound under kills, long use and many sessions at once?

    python -m benchmarks.serving.soak [kills] [leaks] [crowd] [pause] [vanish]

The first three take a few minutes together. The others run only when named.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import psutil
import serving

import agentclient

ENV = "CartPole-v1"
TRANSPORTS = ("shm", "tcp", "grpc")


serve = functools.partial(serving.serve, "--env", ENV)


def kills() -> None:
    """PPO trains while a random one of its four workers is killed every two seconds."""
    logging.getLogger("agentclient").setLevel(logging.ERROR)
    for transport in TRANSPORTS:
        with serve() as (address, server), tempfile.TemporaryDirectory() as out:
            training = threading.Event()

            def kill(server: psutil.Process = server, training: threading.Event = training) -> None:
                training.wait()
                while time.sleep(2) or training.is_set():
                    with contextlib.suppress(psutil.Error, IndexError):
                        random.choice(serving.workers_of(server)).kill()

            def note(progress: agentclient.Progress, training: threading.Event = training) -> None:
                training.set() if progress.steps < progress.total_steps else training.clear()

            threading.Thread(target=kill, daemon=True).start()
            summary = agentclient.train(
                server=address, transport=transport, workers=4, out=out, callback=note
            )
        score = summary["evaluation"]["mean_return"]
        print(f"kills, {transport}: mean return {score:.1f} after {summary['restarts']} restarts")


def leaks() -> None:
    """300 sessions and over 5 million steps, half of them in one session that stays open."""

    def use(envs: agentclient.RemoteVectorEnv) -> int:
        for actions in np.random.default_rng(0).integers(2, size=(270, envs.num_envs)):
            envs.step(actions)
        return 270 * envs.num_envs

    with serve() as (address, server), agentclient.make_vec(address, 32, workers=1) as lasting:
        lasting.reset()
        watched = {
            "server": server,
            "lasting worker": serving.workers_of(server)[0],
            "client": psutil.Process(),
        }

        def after(sessions: int) -> tuple[int, dict[str, tuple[int, int]]]:
            steps = 0
            for number in range(sessions):
                with agentclient.make_vec(
                    address, 32, workers=1, transport=TRANSPORTS[number % 3]
                ) as envs:
                    envs.reset()
                    steps += use(envs) + use(lasting)
            time.sleep(1)
            return steps, {
                name: (each.memory_info().rss, each.num_fds()) for name, each in watched.items()
            }

        (_, before), (steps, now) = after(10), after(300)
    print(f"leaks: {steps:,} steps in 300 sessions, after 10 to warm up")
    for name, (memory, descriptors) in now.items():
        growth = memory / before[name][0] - 1
        print(f"  {name}: memory {growth:+.1%}, descriptors {descriptors - before[name][1]:+d}")


def crowd() -> None:
    """128 sessions at once, each beside its local twin."""

    def equals_twin(env: agentclient.RemoteEnv, seed: int) -> bool:
        twin = gymnasium.make(ENV)
        pairs = [(env.reset(seed=seed), twin.reset(seed=seed))]
        for action in np.random.default_rng(seed).integers(2, size=300):
            pairs.append((env.step(action), twin.step(action)))
            if pairs[-1][0][2]:
                pairs.append((env.reset(), twin.reset()))
        return all(a[0].tobytes() == b[0].tobytes() and a[1:] == b[1:] for a, b in pairs)

    with serve("--max-sessions", "128") as (address, _), ThreadPoolExecutor(128) as threads:
        envs = list(
            threads.map(
                lambda n: agentclient.make(address, transport=TRANSPORTS[n % 3]), range(128)
            )
        )
        print(f"crowd: {sum(threads.map(equals_twin, envs, range(128)))} equal their twins")
        start = time.perf_counter()
        try:
            agentclient.make(address)
            print("  the next was admitted")
        except agentclient.RefusedError as error:
            print(
                f"  the next was refused in {1000 * (time.perf_counter() - start):.0f} ms: {error}"
            )
        list(threads.map(agentclient.RemoteEnv.close, envs))


def pause() -> None:
    """Clients idle for ten minutes, and others are suspended for as long, as by Ctrl-Z."""
    program = (
        "import agentclient, sys; env = agentclient.make(sys.argv[1], transport=sys.argv[2]); "
        "env.reset(); input('ready\\n'); print(env.step(0)[1])"
    )
    with serve() as (address, _):
        clients = {}
        for name in [(how, transport) for how in ("idle", "suspended") for transport in TRANSPORTS]:
            command = [sys.executable, "-u", "-c", program, address, name[1]]
            client = clients[name] = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
            assert client.stdout and client.stdout.readline()
            client.send_signal(signal.SIGSTOP if name[0] == "suspended" else signal.SIGCONT)
        time.sleep(600)
        for name, client in clients.items():
            client.send_signal(signal.SIGCONT)
            kept = client.communicate("\n")[0] == "1.0\n"
            print(f"pause, {', '.join(name)}: {'kept' if kept else 'lost'} its session")


def vanish() -> None:
    """A client's host goes silent. It needs root, for a network namespace with only loopback."""
    if "SOAK_NAMESPACE" not in os.environ:
        command = ["unshare", "--net", sys.executable, "-m", __spec__.name, "vanish"]
        subprocess.run(command, env=os.environ | {"SOAK_NAMESPACE": "own"}, check=True)
        return
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with serve() as (address, server), agentclient.make(address, transport="grpc") as env:
        env.reset()
        worker = serving.workers_of(server)[0]
        subprocess.run(["ip", "link", "set", "lo", "down"], check=True)
        start = time.perf_counter()
        worker.wait(120)
        print(f"vanish: the session was freed after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    trials = {each.__name__: each for each in (kills, leaks, crowd, pause, vanish)}
    for name in sys.argv[1:] or ["kills", "leaks", "crowd"]:
        trials[name]()
