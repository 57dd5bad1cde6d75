"""A real hub for the tests and the benchmark, with a folder and Unix accounts of its own."""

import contextlib
import os
import pwd
import re
import secrets
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import psutil
import tomlkit

from envhub.control.settings import DEFAULTS
from tests.hub.people import Person
from tests.servers import BIN, eventually, run


class Hub:
    """The `envhub` command on a free loopback port. On exit, nothing of it is left."""

    def __init__(self, *envs, stored=None, backup=None, **quotas):
        # Not under pytest's folder, which other accounts may not enter.
        self._scratch = Path(tempfile.mkdtemp(prefix="hub-test-", dir="/tmp"))
        self._scratch.chmod(0o755)
        self.data = self._scratch / "data"
        self.prefix = f"t{secrets.token_hex(3)}"
        self.process, self.admin_password = None, ""
        shutil.copytree(stored, self.data) if stored else self.data.mkdir()
        if backup:
            subprocess.run(["tar", "-C", self.data, "-xzf", backup], check=True)
        for dump in self.data.glob("private/*.sql"):
            with contextlib.closing(sqlite3.connect(dump.with_suffix(".sqlite"))) as database:
                database.executescript(dump.read_text())
            dump.unlink()
        settings = tomlkit.parse(
            (self.data / "hub.toml" if stored or backup else DEFAULTS).read_text()
        )
        settings["account_prefix"] = self.prefix
        settings["quotas"].update(quotas)
        if envs:  # Each costs a trial at the start.
            kept = [each for each in settings["server"]["flags"] if not each.startswith("--env=")]
            settings["server"]["flags"] = [*(f"--env={each}" for each in envs), *kept]
        (self.data / "hub.toml").write_text(settings.as_string())

    def command(self, *flags):
        return [str(BIN / "envhub"), f"--data={self.data}", "--port=0", *map(str, flags)]

    def start(self, *flags, wrap=list):
        with (self._scratch / "output").open("w") as output:
            command = wrap(self.command(*flags))
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        eventually(lambda: "Open http" in self.output or self.process.poll() is not None, 170)
        assert "Open http" in self.output, self.output
        self.url = re.search(r"Open (\S+)/", self.output)[1]
        if shown := re.search(r"only this once: (\S+)", self.output):
            self.admin_password = shown[1]
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait(120)

    @property
    def output(self):
        return (self._scratch / "output").read_text()

    def log(self, name):
        return (self.data / f"private/logs/{name}.log").read_text()

    @property
    def server_address(self):
        return re.findall(r"listening on (\S+)", self.log("server"))[-1]

    def token(self, name):
        return (self.data / "private/tokens" / name).read_text().strip()

    def home(self, name):
        return self.data / "homes" / name

    def write(self, name, path, text="text"):
        """A file of that person's, under ~/projects."""
        home = self.home(name)
        file = home / "projects" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        for each in (file, *file.parents):
            if home in each.parents:
                os.chown(each, home.stat().st_uid, home.stat().st_gid)
        return file

    def accounts(self):
        return {each.pw_name: each for each in pwd.getpwall() if self.prefix in each.pw_name}

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def gallery_process(self):
        children = psutil.Process(self.process.pid).children()
        (found,) = (each for each in children if "envhub.gallery.main" in " ".join(each.cmdline()))
        return found

    def admin(self):
        return Person(self.url, "admin", self.admin_password).log_in()

    def member(self, name, admin):
        """Someone who has signed up, has been approved and is logged in."""
        person = Person(self.url, name)
        assert "You have signed up" in person.sign_up().text
        admin.decide(name, "approve").raise_for_status()
        return person.log_in()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._remove)
            if self.process:
                cleanup.callback(self.process.wait)
                cleanup.callback(self.process.kill)
            self.stop()

    def _remove(self):
        if self.accounts():
            result = run("envhub", "--data", self.data, "--remove-accounts")
            assert not self.accounts(), result.stderr
        shutil.rmtree(self._scratch)
