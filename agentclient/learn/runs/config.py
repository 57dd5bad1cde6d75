"""config.toml: the settings, and the environment that they were used on."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from agentclient.errors import RunError
from agentclient.learn.runs.storage import FORMAT, check_format
from agentclient.learn.settings import Settings, Strict, validate
from agentclient.servers.launching import source_flags
from envserver.text.escaping import one_line
from envserver.text.pairs import parse_pairs, split_wrapper
from envserver.text.specs import names_code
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
        if self.source is None or _identity(self.source) == _identity(environment.source):
            return None
        recorded, actual = (
            shlex.join(source_flags(each)) for each in (self.source, environment.source)
        )
        return one_line(f"{self.path} is for {recorded}, but this is {actual}")

    def has_environment_of(self, other: Config) -> bool:
        return _identity(self.source or pb.Source()) == _identity(other.source or pb.Source())

    def source_to_start(self, given: pb.Source | None) -> pb.Source | None:
        """What a server of our own is to serve, given the user's own `--env` and its options.

        The file may come from a stranger, so nothing in it may import or start anything.
        """
        recorded = self.source
        if recorded is None or (given and _code(given.spec) != _code(recorded.spec)):
            return given
        self._require_code(recorded, given or pb.Source())
        merged = pb.Source()
        merged.CopyFrom(recorded)
        merged.ClearField("wrappers")
        merged.MergeFrom(given or pb.Source())  # Of two values for a key, the later wins.
        return merged

    def _require_code(self, recorded: pb.Source, given: pb.Source) -> None:
        code = pb.Source(spec=recorded.spec, wrappers=recorded.wrappers)
        lacks_code = (names_code(code.spec) and not given.spec) or (
            code.wrappers and not given.wrappers
        )
        objects = {*_objects(recorded)} - {pair.partition("=")[0] for pair in given.kwargs}
        if objects or (lacks_code and not can_be_typed(code)):
            flags = one_line(shlex.join(source_flags(recorded)))
            raise RunError(
                f"{self.path} is for {flags}, which a program made from its own objects. Give "
                "them to agentclient.train again, or evaluate the policy with agentclient.load"
            )
        if lacks_code:
            raise RunError(
                f"{self.path} names code to import or run, which only the command line may do. "
                f"If you trust it, add: {one_line(shlex.join(source_flags(code)))}"
            )

    def kwargs_to_pass(self, environment: pb.Environment) -> list[str]:
        """The recorded arguments that a running server allows, and would not use by itself."""
        recorded, offered = self.source, environment.source
        if recorded is None or _code(recorded.spec) != _code(offered.spec):
            return []
        last = {pair.partition("=")[0].strip(): pair for pair in recorded.kwargs}
        names = {*environment.allowed_kwargs} - {*_objects(recorded)}
        return [pair for name, pair in last.items() if name in names and pair not in offered.kwargs]


def can_be_typed(source: pb.Source) -> bool:
    """A lambda, a class of a notebook or an array has no name that a command line could give."""
    names = [source.spec, *(_split(each)[0] for each in source.wrappers)]
    unnamed = (re.search(r"^__main__:|<\w+>", name) for name in names)
    return not any(unnamed) and not _objects(source)


def _objects(source: pb.Source) -> list[str]:
    """The names of the arguments that were no literals, of which only the type is recorded."""
    last = dict(pair.partition("=")[::2] for pair in source.kwargs)
    return [name for name, text in last.items() if re.fullmatch(r"<\w+>", text)]


def _code(spec: str) -> str:
    """A spec or a wrapper, however its user spelt the way to its file."""
    return re.sub(r"^([\w./-]+=)?((?!exec:).*/(?=[^/]*\.(py:|so$)))?", "", spec)


def _identity(source: pb.Source) -> list[object]:
    wrappers = [(_code(name), _values(pairs)) for name, pairs in map(_split, source.wrappers)]
    arguments = map(_values, (source.kwargs, source.preset_options))
    return [_code(source.spec), wrappers, *arguments, source.preset]


def _split(wrapper: str) -> tuple[str, list[str]]:
    try:
        return split_wrapper(wrapper)
    except ValueError:  # A quote is left open. The server that gets it will say so.
        return wrapper, []


def _values(pairs: Sequence[str]) -> object:
    """`mode=hard` on a command line is the `mode='hard'` of a program."""
    try:
        return {name: repr(value) for name, value in parse_pairs([*pairs]).items()}
    except (ValueError, MemoryError, RecursionError):
        return [*pairs]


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
