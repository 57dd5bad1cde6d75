"""Finds the subcommand, runs it, and turns its errors into one line."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import logging
import os
import sys

from agentclient.cli.usage import CommandParser, examples
from agentclient.errors import EnvError, RemoteError, RunError
from agentclient.recording import RecordingError
from envserver.text.commandline import Parser
from envserver.text.escaping import innermost_place, printable

# Each is a function of its own name in its module, which is imported only when it is wanted.
_COMMANDS = {
    "train": ("agentclient.cli.training", "train a policy with PPO or REINFORCE"),
    "eval": ("agentclient.cli.learning", "evaluate, film or record a trained policy"),
    "export": ("agentclient.cli.learning", "write a trained policy as an ONNX model"),
    "plot": ("agentclient.cli.learning", "draw the learning curves of one run or several"),
    "replay": ("agentclient.cli.replay", "run a recording again, if you like in a debugger"),
    "bench": ("agentclient.cli.bench", "time an environment in process and over each transport"),
    "info": ("agentclient.cli.info", "show what a server offers"),
}


def main() -> None:
    parser = Parser(
        prog="agentclient",
        description="Use the environments of an envserver.\n\n"
        + "\n".join(f"  {name:8}{about}" for name, (_, about) in _COMMANDS.items()),
        epilog=examples(""),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("envserver")
    )
    parser.add_argument("command", choices=_COMMANDS, help="each has a --help of its own")
    name = parser.parse_args(sys.argv[1:2]).command
    module, about = _COMMANDS[name]
    logging.basicConfig(format="agentclient: %(message)s")
    # gRPC would log a failed handshake beside our own account of it. It reads this when it starts.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        command = getattr(importlib.import_module(module), name)
        command(CommandParser(name, about), sys.argv[2:])
    except KeyboardInterrupt:
        sys.exit(130)
    except EnvError as error:
        sys.exit(f"agentclient: error: {error.cause}{innermost_place(error.remote_traceback)}")
    except (RemoteError, RunError, RecordingError, ModuleNotFoundError, OSError) as error:
        sys.exit(f"agentclient: error: {printable(str(error))}")
