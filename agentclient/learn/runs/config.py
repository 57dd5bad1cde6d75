"""config.toml: the settings, and the environment that they were used on."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from agentclient.errors import RunError
from agentclient.learn.runs.storage import FORMAT, check_format
from agentclient.learn.settings import Settings, Strict, validate
from agentclient.servers.launching import source_flags
from agentclient.servers.sources import code_of, identity_of, object_arguments, source_to_start
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb

_MAX_BYTES = 2**20


class _Environment(Strict):
    """A `pb.Source`, and the name under which its server offered it."""

    spec: str
    name: str = ""
    kwargs: list[str] = []
    wrappers: list[str] = []
    preset: str = ""
    preset_options: list[str] = []
    isolate: bool = False
    native_vector: bool = False


class Config(NamedTuple):
    path: Path | None = None
    settings: dict[str, Any] = {}  # Only those that the file gives.
    source: pb.Source | None = None
    name: str = ""

    def mismatch(self, environment: pb.Environment) -> str | None:
        """Says so, if the file was made for an environment other than this one."""
        if self.source is None or identity_of(self.source) == identity_of(environment.source):
            return None
        recorded, actual = (
            shlex.join(source_flags(each)) for each in (self.source, environment.source)
        )
        return one_line(f"{self.path} is for {recorded}, but this is {actual}")

    def has_environment_of(self, other: Config) -> bool:
        return identity_of(self.source or pb.Source()) == identity_of(other.source or pb.Source())

    def source_to_start(self, given: pb.Source | None) -> pb.Source | None:
        return given if self.source is None else source_to_start(self.source, given, self.path)

    def kwargs_to_pass(self, environment: pb.Environment) -> list[str]:
        """The recorded arguments that a running server allows, and would not use by itself."""
        recorded, offered = self.source, environment.source
        if recorded is None or code_of(recorded.spec) != code_of(offered.spec):
            return []
        last = {pair.partition("=")[0].strip(): pair for pair in recorded.kwargs}
        names = {*environment.allowed_kwargs} - {*object_arguments(recorded)}
        return [pair for name, pair in last.items() if name in names and pair not in offered.kwargs]


def read_config(path: Path) -> Config:
    return parse_config(read_text(path), path)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise RunError(f"{path} is larger than {_MAX_BYTES} bytes, the limit for a config file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RunError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_config(text: str, path: Path) -> Config:
    try:
        table = tomlkit.parse(text).unwrap()
    except (TOMLKitError, RecursionError) as error:
        raise RunError(f"{path} is not valid TOML: {error}") from None
    check_format(table.pop("format", FORMAT), path)
    environment = table.pop("environment", None)
    settings = {_key(key): _whole(_key(key), value) for key, value in table.items()}
    if len(settings) < len(table):
        raise RunError(f"{path} gives a key twice, once with '-' and once with '_'")
    validate(Settings, settings, str(path))
    if environment is None:
        return Config(path, settings)
    fields = validate(_Environment, environment, f"{path} [environment]").model_dump()
    name = fields.pop("name")
    return Config(path, settings, pb.Source(**fields), name)


def _key(key: str) -> str:
    """Flags have dashes, and people copy them into files."""
    return key.replace("-", "_")


def _whole(key: str, value: Any) -> Any:
    """TOML reads `steps = 1e6` as a float."""
    field = Settings.model_fields.get(key)
    is_count = field is not None and field.annotation is int
    return int(value) if is_count and type(value) is float and value.is_integer() else value


def format_config(settings: Settings, environment: pb.Environment) -> str:
    source = environment.source
    table = {"name": environment.name, "spec": source.spec}
    for field, value in source.ListFields():
        table[field.name] = value if isinstance(value, str | bool) else list(value)  # type: ignore[assignment]
    return tomlkit.dumps({"format": FORMAT, **settings.model_dump(), "environment": table})
