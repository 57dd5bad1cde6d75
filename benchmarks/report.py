"""Runs the speed benchmarks one at a time, and puts what they print into the docs.

    .venv/bin/python -m benchmarks.report [NAME]...

A page shows the output of NAME.py between the lines <!-- NAME --> and <!-- /NAME -->. The rows that
a script prints as headlines go into the first table, and into the picture of that.
"""

import json
import re
import subprocess
import sys
import time

from matplotlib.figure import Figure

from benchmarks.harness.timing import DOCS, HEADLINE, machine, table

ROOT = DOCS.parent
SCRIPTS = [  # The first five have the headlines, in this order.
    *("stepping.drop_ins", "stepping.foreign", "stepping.peers"),
    *("training.rollouts", "training.learners", "training.pixel_learners"),
    *("stepping.vectors", "stepping.calls", "stepping.latency", "stepping.sizes"),
    *("stepping.recording", "stepping.episodes", "serving.scaling", "serving.starting"),
    *("serving.snapshots", "serving.watching", "serving.servers", "serving.asyncio_sessions"),
]
WITH_PEERS = ("peers", "foreign", "drop_ins", "rollouts")
PAGES = [DOCS / "performance.md", DOCS / "scaling.md", ROOT / "README.md"]
ARGUMENTS = {"sizes": [DOCS / "sizes.png"]}

Headlines = dict[str, dict[str, float]]  # By work, our speed against each alternative.


def section(name: str) -> re.Pattern[str]:
    return re.compile(f"(<!-- {name} -->\n)(.*?)(<!-- /{name} -->)", re.DOTALL)


def publish(name: str, text: str) -> None:
    for page in PAGES:
        page.write_text(
            section(name).sub(lambda found: found[1] + text + found[3], page.read_text())
        )


def published_headlines() -> Headlines:
    """They stay when only some scripts run."""
    lines = section("headlines").search(PAGES[0].read_text())[2].splitlines()[2:]
    return {
        work: dict(
            zip(peers.split("; "), map(float, speeds.replace("×", "").split("; ")), strict=True)
        )
        for work, peers, speeds in (line.strip("| ").split(" | ") for line in lines)
    }


def publish_headlines(found: Headlines) -> None:
    rows = [
        [work, "; ".join(speeds), "; ".join(f"{each:.2f}×" for each in speeds.values())]
        for work, speeds in found.items()
    ]
    publish("headlines", table(["work", "against", "our speed"], rows) + "\n")
    best = {work: min(speeds, key=speeds.get) for work, speeds in found.items()}
    labels = [f"{work}, against {peer}".replace("`", "") for work, peer in best.items()]
    speeds = [found[work][peer] for work, peer in best.items()]
    figure = Figure(figsize=(9, 0.9 + 0.24 * len(found)), layout="constrained")
    axes = figure.subplots()
    colours = ["C0" if each >= 1 else "C3" for each in speeds]
    bars = axes.barh(labels, [each - 1 for each in speeds], left=1, color=colours)
    axes.bar_label(bars, [f"{each:.2f}×" for each in speeds], padding=2, fontsize="small")
    axes.set(xscale="log", xlim=(min(speeds) / 2.5, max(speeds) * 2.5), ylim=(len(found), -1))
    axes.set_xticks([], minor=True)
    axes.set_xticks([1], ["as fast"])
    axes.tick_params(labelsize="small")
    axes.set_xlabel("our speed, on a logarithmic scale")
    figure.savefig(DOCS / "headlines.png", dpi=100)


def main() -> None:
    publish("machine", f"Measured on {machine()}.\n")
    headlines = published_headlines() if sys.argv[1:] else {}
    for script in SCRIPTS:
        if (name := script.partition(".")[2]) not in (sys.argv[1:] or [name]):
            continue
        python = ROOT / (".venv-peers" if name in WITH_PEERS else ".venv") / "bin/python"
        command = [python, "-m", f"benchmarks.{script}", *ARGUMENTS.get(name, ())]
        start, rest = time.monotonic(), ""
        output = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT
        ).stdout
        print(f"{output}({name} took {time.monotonic() - start:.0f} s)\n", flush=True)
        for line in output.splitlines(keepends=True):
            if line.startswith(HEADLINE):
                headlines.update([json.loads(line.removeprefix(HEADLINE))])
            else:
                rest += line
        publish(name, rest)
        if headlines:
            publish_headlines(headlines)


if __name__ == "__main__":
    main()
