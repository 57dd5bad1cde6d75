"""What `make view` runs: a server, a learner to watch, and the viewer. Ctrl-C ends all three."""

import contextlib
import re
import signal
import subprocess
import sys
import webbrowser
from collections.abc import Iterator
from pathlib import Path

BIN = Path(sys.executable).parent
PUCK = f"{Path(__file__).with_name('puck.py')}:Puck"
ENVS = ["Ant-v5", "Humanoid-v5", "InvertedPendulum-v5", "CartPole-v1", "FrozenLake-v1", PUCK]
RUNS = Path("runs")


@contextlib.contextmanager
def running(program: str, *flags: str, says: str) -> Iterator[str]:
    """The last word of the first line in which the program says so."""
    with subprocess.Popen([BIN / program, *flags], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            line = next((line for line in process.stdout if re.search(says, line)), None)
            yield line.split()[-1] if line else sys.exit(f"{program} did not start")
        finally:
            process.terminate()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    RUNS.mkdir(exist_ok=True)
    offers = [f"--env={env}" for env in ENVS]
    with (
        running("envserver", *offers, "--port=0", "--renderable", says="listening") as address,
        running("envviewer", f"--server={address}", f"--runs={RUNS}", "--port=0", says="") as link,
    ):
        print(f"Open {link}", flush=True)
        webbrowser.open(f"{link}#play/Ant-v5")
        # The first soon gives a policy to push around. The second is something to watch.
        for env, steps in [("InvertedPendulum-v5", 60_000), ("Ant-v5", 1_000_000)]:
            flags = [f"--server={address}", f"--env={env}", f"--steps={steps}", "--workers=1"]
            subprocess.run([BIN / "agentclient", "train", *flags], check=False)
        signal.pause()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
