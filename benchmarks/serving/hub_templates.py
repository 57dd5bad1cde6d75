"""Does each template's notebook run to a trained policy, as a member of a real hub would run it?

sudo python -m benchmarks.serving.hub_templates
"""

import contextlib
import json
import re
import time

from benchmarks.harness.timing import table
from envhub.workspace.projects import TEMPLATES
from tests.hub.hubs import Hub


def main() -> None:
    rows = []
    with Hub() as hub:
        person = hub.start().member("ann", hub.admin()).start_workspace()
        for template in TEMPLATES:
            person.create(template, template)
            notebook = json.loads(
                (hub.home("ann") / f"projects/{template}/train.ipynb").read_text()
            )
            cells = [each["source"] for each in notebook["cells"] if each["cell_type"] == "code"]
            start = time.monotonic()
            with contextlib.closing(person.start_kernel(f"projects/{template}")) as kernel:
                printed = "\n".join(kernel.run("".join(cell)) for cell in cells)
            score = re.findall(r"mean return (\S+ ± \S+) over", printed)[-1]
            rows.append([template, score, f"{time.monotonic() - start:.0f}"])
    print(table(["template", "return", "seconds"], rows))


if __name__ == "__main__":
    main()
