"""JupyterLab's configuration in a workspace: what it may reach, and its launcher's tiles."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

from traitlets.config import Config

from envhub import variables
from envhub.run_as import tied_command
from envhub.web.pages import TRUSTED_SECONDS
from envserver.text.commandline import python_running


def configure(config: Config) -> None:
    server = config.ServerApp
    server.jpserver_extensions = {"envhub.workspace.extension": True, "jupyter_lsp": False}
    server.kernel_manager_class = "envhub.workspace.kernels.ProjectKernelManager"
    server.allow_root = variables.IS_TRIAL in os.environ
    # Not a login shell, which would reset PATH.
    shell = ["/bin/bash", "--rcfile", str(Path(__file__).with_name("config") / "terminal.bash")]
    server.terminado_settings = {"shell_command": shell}
    config.HubAuth.cache_max_age = TRUSTED_SECONDS
    config.FileContentsManager.always_delete_dir = True  # JupyterLab asks first.
    # On a port, any account of this machine could subscribe to all that a kernel prints.
    config.KernelManager.transport = "ipc"

    lab = config.LabApp  # It would otherwise call other hosts.
    lab.news_url = ""
    lab.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
    lab.extension_manager = "readonly"

    viewer = [*python_running("envviewer.cli"), "--socket={unix_socket}", "--runs=."]
    tensorboard = [*python_running("envhub.workspace.tensorboard_server"), "{unix_socket}"]
    warnings.filterwarnings("ignore", "Server proxy .* does not have a command")
    config.ServerProxy.servers = {
        "projects": _tile("Projects", "projects"),
        "gallery": _tile("Gallery", "projects/gallery"),
        "viewer": _tile("Viewer", "viewer/") | _program("viewer", viewer),
        "tensorboard": _tile("TensorBoard", "tensorboard/") | _program("tensorboard", tensorboard),
    }


def _tile(title: str, path: str) -> dict[str, Any]:
    icon = Path(__file__).with_name("icons") / f"{title.lower()}.svg"
    entry = {"title": title, "path_info": path, "icon_path": icon, "category": "Notebook"}
    return {"launcher_entry": entry}


def _program(name: str, command: list[str]) -> dict[str, Any]:
    """It starts at the first visit, on a socket that only this account can open."""
    socket = Path(os.environ[variables.SOCKET_FOLDER], name)
    tied = tied_command(command, Path.home(), None)
    return {"command": tied, "unix_socket": str(socket), "timeout": 120}
