"""An environment's source as a file has it, and how far that may be trusted."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from agentclient.errors import RunError
from agentclient.servers.launching import source_flags
from envserver.text.escaping import one_line
from envserver.text.pairs import parse_pairs, split_wrapper
from envserver.text.specs import names_code
from envserver.wire import envserver_pb2 as pb


def source_to_start(recorded: pb.Source, given: pb.Source | None, file: object) -> pb.Source:
    """What to make, given the user's own `--env` and its options.

    The file may come from a stranger, so nothing in it may import or start anything.
    """
    if given and code_of(given.spec) != code_of(recorded.spec):
        return given
    _require_code(recorded, given or pb.Source(), file)
    merged = pb.Source()
    merged.CopyFrom(recorded)
    merged.ClearField("wrappers")
    merged.MergeFrom(given or pb.Source())  # Of two values for a key, the later wins.
    return merged


def code_flags(source: pb.Source) -> list[str]:
    """Those that a command line must repeat, because a file is not trusted with them."""
    code = pb.Source(spec=source.spec, wrappers=source.wrappers)
    return source_flags(code) if names_code(source.spec) or source.wrappers else []


def _require_code(recorded: pb.Source, given: pb.Source, file: object) -> None:
    code = pb.Source(spec=recorded.spec, wrappers=recorded.wrappers)
    lacks_code = (names_code(code.spec) and not given.spec) or (
        code.wrappers and not given.wrappers
    )
    objects = {*object_arguments(recorded)} - {pair.partition("=")[0] for pair in given.kwargs}
    if objects or (lacks_code and not can_be_typed(code)):
        flags = one_line(shlex.join(source_flags(recorded)))
        raise RunError(
            f"{file} is for {flags}, which a program made from its own objects. Give them to "
            "agentclient.train again, or name a function that makes it with --env FILE.py:NAME"
        )
    if lacks_code:
        raise RunError(
            f"{file} names code to import or run, which only the command line may do. "
            f"If you trust it, add: {one_line(shlex.join(code_flags(code)))}"
        )


def can_be_typed(source: pb.Source) -> bool:
    """A lambda, a class of a notebook or an array has no name that a command line could give."""
    names = [source.spec, *(_split(each)[0] for each in source.wrappers)]
    unnamed = (re.search(r"^__main__:|<\w+>", name) for name in names)
    return not any(unnamed) and not object_arguments(source)


def object_arguments(source: pb.Source) -> list[str]:
    """The names of the arguments that were no literals, of which only the type is recorded."""
    last = dict(pair.partition("=")[::2] for pair in source.kwargs)
    return [name for name, text in last.items() if re.fullmatch(r"<\w+>", text)]


def code_of(spec: str) -> str:
    """A spec or a wrapper, however its user spelt the way to its file."""
    return re.sub(r"^([\w./-]+=)?((?!exec:).*/(?=[^/]*\.(py:|so$)))?", "", spec)


def identity_of(source: pb.Source) -> list[object]:
    wrappers = [(code_of(name), _values(pairs)) for name, pairs in map(_split, source.wrappers)]
    arguments = map(_values, (source.kwargs, source.preset_options))
    return [code_of(source.spec), wrappers, *arguments, source.preset]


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
