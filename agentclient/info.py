"""The `info` command."""

from __future__ import annotations

from agentclient.env import address_or_default
from agentclient.errors import RemoteError
from agentclient.flags import access_from, add_access_flags
from envserver.wire import envserver_pb2 as pb
from envserver.wire.commandline import Parser
from envserver.wire.spaces import decode_space
from envserver.wire.text import one_line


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
    lines = [
        f"envserver {server.release} at {address}",
        f"protocol version {server.protocol_version}, {server.cpus} cores",
        ", ".join(f"{each.used} of {each.limit} {name}" for name, each in usage.items()),
    ]
    for environment in server.environments:
        lines += ["", environment.name]
        lines += [
            f"  {name:18}{value}" for name, value in facts(environment).items() if value != ""
        ]
    return "\n".join(map(one_line, lines))


def facts(environment: pb.Environment) -> dict[str, object]:
    spec = environment.spec
    return {
        "observations": " ".join(str(decode_space(environment.observation_space)).split()),
        "actions": " ".join(str(decode_space(environment.action_space)).split()),
        "episode limit": spec.max_episode_steps or "",
        "reward threshold": spec.reward_threshold if spec.HasField("reward_threshold") else "",
        "render modes": ", ".join(environment.render_modes),
    }
