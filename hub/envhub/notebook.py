"""Runs in a notebook's kernel: a cell that shows a live environment."""

from __future__ import annotations

import os
import secrets
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from envhub import variables
from envhub.run_as import tied_command
from envserver.text.commandline import python_running

if TYPE_CHECKING:
    from IPython.display import IFrame

# Someone who edits an environment launches one server after another, and each needs a viewer.
_MOST_VIEWERS = 3


class _Viewer(NamedTuple):
    name: str
    process: subprocess.Popen[bytes]


_viewers: dict[str, _Viewer] = {}  # By the server's address, the oldest first.


def show(env: Any = None, *, height: int = 480) -> IFrame:
    """The viewer, to end a cell with or to pass to `display`. It follows `env` as that steps.

    Args:
        env: What `agentclient.make` or `make_vec` returned, wrapped or not. Without one, the
            viewer lists your sessions on the shared server.
        height: In pixels.
    """
    from IPython.display import IFrame

    if variables.GALLERY_URL not in os.environ:
        raise RuntimeError("envhub.show works only in a hub's workspace; elsewhere, run envviewer")
    page = "viewer/"
    if env is not None:
        address, session_id = _session_of(env)
        if address != os.environ[variables.SERVER_ADDRESS]:
            page = f"viewers/{_viewer_of(address).name}/"
        page += f"#watch/{session_id}"
    return IFrame(os.environ[variables.WORKSPACE_PREFIX] + page, "100%", height)


def _session_of(env: Any) -> tuple[str, int]:
    import agentclient

    remote = getattr(env, "unwrapped", env)
    if isinstance(remote, agentclient.RemoteEnv):
        session = remote._session
    elif isinstance(remote, agentclient.RemoteVectorEnv):
        session = remote._driver.fleet.sessions[0]
    else:
        raise TypeError(
            "envhub.show takes what agentclient.make or make_vec returned, "
            f"not a {type(remote).__name__}"
        )
    return session.address, session.id


def _viewer_of(address: str) -> _Viewer:
    if address in _viewers:
        return _viewers[address]
    if len(_viewers) >= _MOST_VIEWERS:
        oldest = _viewers.pop(next(iter(_viewers))).process
        oldest.terminate()
        oldest.wait()
    name = secrets.token_hex(8)
    socket = Path(os.environ[variables.SOCKET_FOLDER], name)
    command = [*python_running("envviewer.cli"), f"--server={address}", f"--socket={socket}"]
    access = {variables.SERVER_ADDRESS: address}  # The token goes only to that address.
    # In a session of its own, because the interrupt of a cell goes to the kernel's whole group.
    process = subprocess.Popen(
        tied_command(command, Path.home(), None),
        env=os.environ | access,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    while not socket.exists():
        if process.poll() is not None:
            raise RuntimeError(f"the viewer of {address} did not start")
        time.sleep(0.05)
    _viewers[address] = _Viewer(name, process)
    return _viewers[address]
