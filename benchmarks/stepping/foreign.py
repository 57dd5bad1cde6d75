"""How fast is a simulator in C++, as a library against EnvPool, and as a program against a pipe?

.venv-peers/bin/python -m benchmarks.stepping.foreign
"""

import contextlib
import functools
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import envpool
import gymnasium
import numpy as np

import agentclient
from benchmarks.harness.timing import alternate, headline, ratio, table
from envserver.sdk import SDK_PATH
from envserver.timing import stepper

HERE = Path(__file__).parent


class Piped(gymnasium.Env[Any, Any]):
    """What a user would write around a program of their own."""

    def __init__(self, program: Path) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gymnasium.spaces.Discrete(2)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._child = subprocess.Popen([program, "pipe"], **pipes)

    def _ask(self, command: str, number: int) -> Any:
        self._child.stdin.write(struct.pack("qq", ord(command), number))
        reward, terminated, truncated, *state = struct.unpack("dii4f", self._child.stdout.read(32))
        return np.array(state, np.float32), reward, bool(terminated), bool(truncated), {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self._ask("R", self.np_random.integers(2**31))[0], {}

    def step(self, action: Any) -> Any:
        return self._ask("S", action)

    def close(self) -> None:
        self._child.communicate()


def build(source: Path, output: Path, *flags: str) -> Path:
    subprocess.run(["c++", "-O2", f"-I{SDK_PATH}", *flags, source, "-o", output], check=True)
    return output


def compare(work: str, peer: str, theirs: Any, server: Any, count: int, workers: int) -> list[str]:
    """With the default number of workers, and with these."""
    with (
        agentclient.make_vec(server.address, count) as usual,
        agentclient.make_vec(server.address, count, workers=workers) as fewer,
    ):
        times = alternate({"theirs": theirs, "usual": stepper(usual), "fewer": stepper(fewer)})
    microseconds = [f"{1e6 * np.median([*map(np.mean, each)]):.0f}" for each in times.values()]
    speeds = [ratio(times["theirs"], times[each], np.mean) for each in ("usual", "fewer")]
    headline(f"C++ CartPole: {work}", {peer: speeds[0]})
    return [work, peer, *microseconds[:2], f"`workers={workers}`", f"{speeds[1]:.1f}×"]


def rows(folder: Path) -> Iterator[list[str]]:
    program = build(HERE / "pipe_cartpole.cc", folder / "cartpole")
    piped = gymnasium.vector.AsyncVectorEnv([functools.partial(Piped, program)] * 8)
    with contextlib.closing(piped), agentclient.launch(exec=str(program)) as server:
        yield compare("8 programs", "`AsyncVectorEnv` around a pipe", stepper(piped), server, 8, 2)

    source = HERE.parents[1] / "examples/simulators/cartpole.cc"
    library = build(source, folder / "libcartpole.so", "-shared", "-fPIC")
    for count in (8, 64, 1024):
        pool = envpool.make_gymnasium("CartPole-v1", num_envs=count)
        pool.reset()
        actions = np.random.default_rng(0).integers(2, size=count, dtype=np.int32)
        with agentclient.launch(str(library)) as server:
            step = functools.partial(pool.step, actions)
            yield compare(f"{count:,} in a library", "EnvPool", step, server, count, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        header = ["CartPoles", "against", "its µs a step", "ours", "with", "our speed then"]
        print(table(header, [*rows(Path(folder))]))
