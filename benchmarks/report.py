"""Runs the speed benchmarks one at a time, and puts what they print into the docs.

    .venv/bin/python benchmarks/report.py [NAME]...

A page shows the output of NAME.py between the lines <!-- NAME --> and <!-- /NAME -->.
"""

import re
import subprocess
import sys
from pathlib import Path

from timing import DOCS, machine

ROOT = DOCS.parent
NAMES = [
    *(
        "vectors",
        "calls",
        "drop_ins",
        "peers",
        "foreign",
        "latency",
        "sizes",
        "scaling",
        "sharing",
        "starting",
        "snapshots",
    ),
    *("learners", "pixel_learners", "rollouts", "waiting", "watching", "servers"),
    "asyncio_sessions",
]
WITH_PEERS = ("peers", "foreign", "drop_ins", "rollouts")
PAGES = [DOCS / "performance.md", DOCS / "scaling.md", ROOT / "README.md"]
PLOTS = {"sizes": DOCS / "sizes.png", "peers": DOCS / "peers.png"}


def publish(name: str, text: str) -> None:
    for page in PAGES:
        section = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
        page.write_text(section.sub(lambda found: f"{found[1]}{text}{found[2]}", page.read_text()))


if __name__ == "__main__":
    publish("machine", f"Measured on {machine()}.\n")
    for name in sys.argv[1:] or NAMES:
        python = ROOT / (".venv-peers" if name in WITH_PEERS else ".venv") / "bin/python"
        command = [python, Path(__file__).with_name(f"{name}.py"), *filter(None, [PLOTS.get(name)])]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        print(output, flush=True)
        publish(name, output)
