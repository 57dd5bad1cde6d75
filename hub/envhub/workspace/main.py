"""Starts JupyterLab with the hub's configuration. Nothing in it opens a port without a login."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from envhub import variables
from envhub.quick_start import skip_unused_parser


def main() -> None:
    skip_unused_parser()
    os.environ["JUPYTER_CONFIG_PATH"] = str(Path(__file__).with_name("config"))
    # Not in the home, because the path of a socket has room for only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="envhub-") as sockets:
        os.environ[variables.SOCKET_FOLDER] = sockets
        from jupyterhub.singleuser import main as serve

        # JupyterHub overrules a configuration file on this, but not the command line.
        sys.argv.append(
            "--ServerApp.identity_provider_class=envhub.workspace.logins.IdentityProvider"
        )
        serve()
