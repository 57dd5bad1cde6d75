"""The promises to users of the last release, checked against that release's own code."""

import compileall
import os
import subprocess
import sys

import pytest

from tests.servers import ROOT, output_of

RELEASE = "6e0079a"


class Release:
    """Runs the release's packages in place of the installed ones."""

    def __init__(self, folder):
        self.folder = folder
        self._options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": f"{folder}:{ROOT}"}}

    def _program(self, code):
        return f"""
{code}
import sys
for name, module in list(sys.modules.items()):
    if name.partition(".")[0] in ("envserver", "agentclient"):
        assert module.__file__.startswith({str(self.folder)!r}), module.__file__
"""

    def run(self, code):
        """Returns what the code printed, and fails if it imported anything of today's packages."""
        command = [sys.executable, "-c", self._program(code)]
        result = subprocess.run(command, capture_output=True, text=True, **self._options)
        return output_of(result)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "envserver", "agentclient"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"these tests take {RELEASE} from git history; in a shallow clone, run "
        f"`git fetch --unshallow`. git said: {archive.stderr.decode()}"
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder, quiet=1)  # Or each of its workers might do so again.
    return Release(folder)
