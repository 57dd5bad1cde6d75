"""The `info` command."""

from __future__ import annotations

import shlex

from agentclient.cli.flags import access_from, add_access_flags
from agentclient.errors import RemoteError
from agentclient.opening import address_or_default
from envserver.core import describe_core
from envserver.text.commandline import Parser
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import decode_space


def info(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument(
        "address", nargs="?", metavar="ADDRESS", help="or @FILE or @DIR (default: 127.0.0.1:50051)"
    )
    add_access_flags(parser)
    flags = parser.parse_args(arguments)
    servers = access_from(flags, address_or_default(flags.address)).answers()
    print("\n\n".join(_describe(address, server) for address, server in servers.items()))


def _describe(address: str, server: pb.Server | RemoteError) -> str:
    if isinstance(server, RemoteError):
        return str(server)
    usage = {"sessions": server.sessions, "environments": server.envs, "workers": server.workers}
    usage |= {"snapshots": server.snapshots} if server.HasField("snapshots") else {}
    lines = [
        f"envserver {server.release} at {address}",
        f"protocol version {server.protocol_version}, {server.cpus} cores",
        f"its workers run {server.core}, and this client {describe_core()}",
        ", ".join(f"{each.used} of {each.limit} {name}" for name, each in usage.items()),
    ]
    for environment in server.environments:
        lines += ["", environment.name]
        known = facts(environment) | _making(environment)
        lines += [f"  {name:18}{value}" for name, value in known.items() if value != ""]
    return "\n".join(map(one_line, lines))


def _making(environment: pb.Environment) -> dict[str, object]:
    source, interfaces = environment.source, {pb.PARALLEL: "make_parallel", pb.AEC: "make_aec"}
    rewards = environment.HasField("reward_space") and decode_space(environment.reward_space)
    return {
        "rewards": " ".join(str(rewards or "").split()),
        "opened with": interfaces.get(environment.interface, ""),
        "arguments": shlex.join(source.kwargs),
        "clients may pass": ", ".join(environment.allowed_kwargs),
        "env_index": "given to each environment" if environment.takes_env_index else "",
        "wrappers": ", ".join(source.wrappers),
        "python": environment.python,
    }


def facts(environment: pb.Environment) -> dict[str, object]:
    spec = environment.spec
    return {
        "observations": " ".join(str(decode_space(environment.observation_space)).split()),
        "actions": " ".join(str(decode_space(environment.action_space)).split()),
        "episode limit": spec.max_episode_steps or "",
        "reward threshold": spec.reward_threshold if spec.HasField("reward_threshold") else "",
        "render modes": ", ".join(environment.render_modes),
    }
