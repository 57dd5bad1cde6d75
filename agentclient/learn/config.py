"""config.toml: the settings, and the environment that they were used on."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomli_w

from agentclient.errors import RunError
from agentclient.launching import source_flags
from agentclient.learn.settings import Settings, Strict, validate
from agentclient.learn.storage import FORMAT, check_format
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import one_line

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
        if self.source is None or _identity(self.source) == _identity(environment.source):
            return None
        recorded, actual = (
            shlex.join(source_flags(each)) for each in (self.source, environment.source)
        )
        return one_line(f"{self.path} is for {recorded}, but this is {actual}")

    def source_to_start(self, given: pb.Source | None) -> pb.Source | None:
        """What a server of our own is to serve, given the user's own `--env` and its options.

        The file may come from a stranger, so nothing in it may cause an import.
        """
        recorded = self.source
        if recorded is None or (given and _code(given.spec) != _code(recorded.spec)):
            return given
        imports = ":" in recorded.spec and given is None
        if imports or (recorded.wrappers and not (given and given.wrappers)):
            code = source_flags(pb.Source(spec=recorded.spec, wrappers=recorded.wrappers))
            raise RunError(
                f"{self.path} names code to import, which only the command line may do. If you "
                f"trust it, add: {one_line(shlex.join(code))}"
            )
        merged = pb.Source()
        merged.CopyFrom(recorded)
        merged.ClearField("wrappers")
        merged.MergeFrom(given or pb.Source())  # Of two values for a key, the later wins.
        return merged


def _code(spec: str) -> str:
    """A spec or a wrapper, however its user spelt the way to its file."""
    return re.sub(r"^([\w./-]+=)?(.*/(?=[^/]*\.py:))?", "", spec)


def _identity(source: pb.Source) -> list[object]:
    pairs = (source.kwargs, source.preset_options)
    return [
        *map(_code, [source.spec, *source.wrappers]),
        *(dict(pair.partition("=")[::2] for pair in each) for each in pairs),
        source.preset,
    ]


def read_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise RunError(f"{path} is larger than {_MAX_BYTES} bytes, the limit for a config file")
        table = tomli.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RunError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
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
    return tomli_w.dumps({"format": FORMAT, **settings.model_dump(), "environment": table})
