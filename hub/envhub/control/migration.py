"""Brings a data folder of an older format up to date. A start that is cut short can repeat it."""

from __future__ import annotations

import contextlib
import subprocess
from pathlib import Path

import tomlkit

from envhub.control.accounts import Accounts
from envhub.control.data_folder import DataFolder, write_atomically
from envhub.control.settings import FORMAT
from envhub.errors import RefusedError
from envserver.text.commandline import python_running


def migrate(data: DataFolder, accounts: Accounts) -> None:
    if data.settings.format == FORMAT:
        return
    for home in sorted(data.homes.iterdir()):
        if archives := sorted((data.gallery / home.name).glob("*/*.zip")):
            _link_publications(home, archives, data, accounts)
    settings = tomlkit.parse(data.settings_file.read_text(encoding="utf-8-sig"))
    settings["format"] = FORMAT
    write_atomically(data.settings_file, settings.as_string())
    print(f"The data in {data.path} had format {data.settings.format}, and now has {FORMAT}.")


def _link_publications(
    home: Path, archives: list[Path], data: DataFolder, accounts: Accounts
) -> None:
    """Under the person's account, because root must not follow the links in a home."""
    log = data.logs / f"workspace-{home.name}.log"
    with contextlib.ExitStack() as files:
        opened = {files.enter_context(each.open("rb")).fileno(): each for each in archives}
        named = [f"{number}/{path.parent.name}/{path.stem}" for number, path in opened.items()]
        command = [*python_running("envhub.workspace.migration"), *named]
        result = subprocess.run(accounts.command(home, command, log), pass_fds=list(opened))
    if result.returncode:
        raise RefusedError(f"cannot bring {home} to format {FORMAT}; see {log}")
