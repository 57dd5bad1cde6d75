"""What the operator offers under one name, and what a worker is told to build from it."""

from __future__ import annotations

import dataclasses
import enum
import json
import re
from dataclasses import dataclass, field
from typing import Literal

from envserver.text.specs import default_name

# Every process of a worker's family inherits its mark in this variable, and so can be found.
MARK_VARIABLE = "ENVSERVER_WORKER"
# The specs that are being imported, by this worker and by those that it descends from.
IMPORTING_VARIABLE = "ENVSERVER_IMPORTING"
# The server starts Python with each of these at 1, unless the user has set one.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Original = Literal["gymnasium", "sb3"]


def scratch_prefix(mark: str) -> str:
    """Of the temporary folders of the family with this mark, which are removed when it ends."""
    return f"envserver-{mark.replace('/', '-')}"


@dataclass
class Offer:
    """One `--env` and the options bound to it, as typed. Only a worker acts on them."""

    name: str
    spec: str
    kwargs: list[str] = field(default_factory=list)
    wrappers: list[str] = field(default_factory=list)
    preset: str | None = None
    preset_options: list[str] = field(default_factory=list)
    isolate: bool = False
    native_vector: bool = False
    allowed_kwargs: list[str] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)  # Each is NAME=SPEC.
    python: str | None = None  # For its workers, in place of the server's own.
    old_python: str | None = None  # One that cannot run a worker, and runs the spec as a program.

    @classmethod
    def parse(cls, text: str) -> Offer:
        """From `[NAME=]SPEC`."""
        named = re.fullmatch(r"([\w./-]+)=(.*)", text)
        name, spec = named.groups() if named else (default_name(text), text)
        if not name or not spec:
            raise ValueError(f"expected [NAME=]SPEC, such as CartPole-v1, but got {text!r}")
        return cls(name, spec)


class Kind(enum.Enum):
    """Of a session, and so of its workers' groups."""

    SINGLE = enum.auto()
    VECTOR = enum.auto()
    NATIVE_VECTOR = enum.auto()


@dataclass(frozen=True)
class Plan:
    """One worker's job."""

    offer: Offer
    max_message: int
    worker_sizes: tuple[int, ...] = (1,)  # How many environments each of the session's holds.
    worker: int = 0  # Which of them this is.
    session_first_env: int = 0
    autoreset: int | None = None  # A `Vector.Autoreset`, or None for a single environment.
    render_mode: str | None = None
    may_not_render: bool = False  # The mode is for watchers, and the client asked for none.
    allow_calls: bool = True
    max_memory: int | None = None
    timeout: float | None = None  # Of its session.
    timed: bool = False
    trial: bool = False  # The server's try of the offer when it starts.
    threads: int | None = None  # For BLAS and OpenMP, unless the user has chosen.
    debug: bool = False
    # Whose vector a drop-in stands for. Its own program is its client, so any object may travel.
    original: Original | None = None
    max_concurrency: int | None = None  # How many of the session's workers may step at once.
    is_restart: bool = False
    restarts: Literal["fork", "spawn"] | None = "fork"  # How its successor would come about.
    checks_sharing: bool = False  # Nobody has asked for its environments to share a process.
    spins: bool = True  # After an answer, in case the next command comes soon.
    vector_rewards: bool = False
    own_client: bool = False  # These two are as in `Open`.
    mirrors_journals: bool = False
    # The client's, packed and in hex: none, one for all of this worker's rows, or one for each.
    env_kwargs: list[dict[str, str]] = field(default_factory=list)
    # Digests of the user's files by path, which must not change for the session's life.
    sources: dict[str, str] = field(default_factory=dict)

    @property
    def num_envs(self) -> int:
        return self.worker_sizes[self.worker]

    @property
    def session_rows(self) -> range:
        """This worker's rows of the session's frames."""
        first = sum(self.worker_sizes[: self.worker])
        return range(first, first + self.num_envs)

    @property
    def first_env(self) -> int:
        return self.session_first_env + self.session_rows.start

    @property
    def kind(self) -> Kind:
        if self.offer.native_vector:
            return Kind.NATIVE_VECTOR
        return Kind.SINGLE if self.autoreset is None else Kind.VECTOR

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Plan:
        fields = json.loads(text)
        nested = {"offer": Offer(**fields["offer"]), "worker_sizes": (*fields["worker_sizes"],)}
        return cls(**fields | nested)


@dataclass(frozen=True)
class TrialReport:
    """What a template needs to know of an offer's trial."""

    libraries: list[str]  # The modules to import ahead.
    own_packages: list[str]  # Never to be imported ahead.
    variables: list[str]  # The environment variables that it set.

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> TrialReport:
        return cls(**json.loads(text))
