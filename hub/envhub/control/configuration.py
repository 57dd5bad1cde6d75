"""JupyterHub's configuration: its proxy, the workspaces, the shared server and the gallery."""

from __future__ import annotations

import ctypes.util
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from jupyterhub.proxy import ConfigurableHTTPProxy
from jupyterhub.utils import subdomain_hook_idna
from traitlets.config import Config

from envhub import variables
from envhub.control.authenticator import Authenticator
from envhub.control.members import ADMIN, Members
from envhub.control.network import LOOPBACK, Network, free_ports
from envhub.control.spawner import Spawner, admit
from envhub.errors import RefusedError
from envhub.run_as import tied_command
from envhub.web.pages import GALLERY_PREFIX, TEMPLATE_FOLDER, TRIAL_NOTICE
from envserver.text.commandline import python_running

SERVER = "server"  # The name of the service, and of its log.

_PROGRAMS = Path(sys.executable).parent
_PROXY = "configurable-http-proxy"
_USE_GALLERY = "access:services!service=gallery"


class _Proxy(ConfigurableHTTPProxy):
    def _write_pid_file(self) -> None:
        """There is none."""


def configure(members: Members, network: Network) -> Config:
    data, is_trial = members.data, members.accounts.is_trial
    hub_port, proxy_port, gallery_port, server_port = free_ports(4)
    server_port = data.settings.server.port or server_port
    gallery_url = f"http://{LOOPBACK}:{gallery_port}"
    gallery_page = _gallery_origin(network.origin) + GALLERY_PREFIX
    environment = _environment(is_trial) | {variables.GALLERY_PAGE: gallery_page}
    config = Config()

    hub = config.JupyterHub
    hub.bind_url = network.bind_url
    hub.hub_bind_url = f"http://{LOOPBACK}:{hub_port}/hub/"
    if network.tls:
        hub.ssl_cert, hub.ssl_key = map(str, network.tls)
    if network.origin:
        hub.subdomain_host = network.origin
        # Then no workspace can plant a cookie for another. Browsers allow it only with TLS.
        hub.cookie_host_prefix_enabled = network.origin.startswith("https:")
    hub.upgrade_db = True  # It keeps a copy of the old database.
    hub.service_check_interval = 0  # The check only logs, and raises if it falls in a shutdown.
    hub.logging_config = _logging(data.logs / "hub.log")
    hub.template_paths = [str(Path(__file__).with_name("html")), str(TEMPLATE_FOLDER)]
    hub.template_vars = {
        "announcement": TRIAL_NOTICE if is_trial else "",
        "gallery_page": gallery_page,
        "waiting": lambda user: user and user.admin and user.authenticator.count_waiting(),
    }
    hub.load_roles = [
        {"name": "user", "scopes": ["self", _USE_GALLERY]},
        # A workspace's own token does not open the workspace, or it would outlive a logout.
        {"name": "server", "scopes": ["users:activity!user", _USE_GALLERY]},
    ]
    hub.services = [
        _gallery(members, gallery_url, environment),
        _shared_server(members, server_port, environment),
    ]

    proxy = config.ConfigurableHTTPProxy
    proxy.command = tied_command([_find_proxy()], data.private, data.logs / "proxy.log")
    proxy.api_url = f"http://{LOOPBACK}:{proxy_port}"
    proxy.pid_file = ""  # The proxy ends with the hub, so a stored id could only be a stranger's.

    hub.proxy_class = _Proxy
    hub.authenticator_class = Authenticator
    config.Authenticator.members = members
    config.Authenticator.admin_users = {ADMIN}

    hub.spawner_class = Spawner
    spawner = config.Spawner
    spawner.pre_spawn_hook = admit
    spawner.default_url = "/projects"
    spawner.http_timeout = 300  # A whole class may log in at once.
    spawner.environment = environment | {
        variables.SERVER_ADDRESS: f"{LOOPBACK}:{server_port}",
        variables.GALLERY_URL: gallery_url + GALLERY_PREFIX,
        "GRPC_VERBOSITY": "ERROR",  # Or each `!command` in a notebook gets a remark on forking.
    }
    return config


def _gallery_origin(hub_origin: str) -> str:
    if not hub_origin:
        return ""
    scheme, host = hub_origin.split("://")
    return f"{scheme}://{subdomain_hook_idna('gallery', host, 'service')}"


def _gallery(members: Members, url: str, environment: dict[str, str]) -> dict[str, Any]:
    data, command = members.data, python_running("envhub.gallery.main")
    return {
        "name": "gallery",
        "url": url,
        "command": members.accounts.command(data.gallery, command, data.logs / "gallery.log"),
        "environment": environment,
        "oauth_no_confirm": True,
        "display": False,
    }


def _shared_server(members: Members, port: int, environment: dict[str, str]) -> dict[str, Any]:
    data = members.data
    command = [*python_running("envserver.cli"), *data.settings.server.flags]
    command += [f"--host={LOOPBACK}", f"--port={port}", f"--users={data.users_file}"]
    return {
        "name": SERVER,
        "command": members.accounts.command(data.server, command, data.logs / f"{SERVER}.log"),
        "environment": environment,
    }


def _environment(is_trial: bool) -> dict[str, str]:
    """JupyterHub adds little of the operator's own: the locale, and paths of libraries."""
    environment = {
        "PATH": f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin",
        "LANG": os.environ.get("LANG") or "C.UTF-8",
        "OMP_NUM_THREADS": "1",  # Many people share the cores.
        "SDL_VIDEODRIVER": "dummy",
        "SDL_AUDIODRIVER": "dummy",
    }
    if renderer := os.environ.get("MUJOCO_GL") or (ctypes.util.find_library("OSMesa") and "osmesa"):
        environment["MUJOCO_GL"] = renderer
    return environment | ({variables.IS_TRIAL: "1"} if is_trial else {})


def _find_proxy() -> str:
    if found := shutil.which(_PROXY, path=_PROGRAMS) or shutil.which(_PROXY):
        return found
    raise RefusedError(f"JupyterHub's proxy is missing. Run: npm install --global {_PROXY}")


def _logging(file: Path) -> dict[str, Any]:
    """Everything goes to the file, and only errors to the terminal, where the link must show."""
    rotating = {"class": "logging.handlers.RotatingFileHandler", "maxBytes": 2**24}
    return {
        "formatters": {"file": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {
            "console": {"level": "ERROR"},
            "file": rotating | {"filename": str(file), "backupCount": 3, "formatter": "file"},
        },
        "loggers": {"Hub": {"level": "INFO", "handlers": ["console", "file"]}},
    }
