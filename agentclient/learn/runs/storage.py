"""Policies and checkpoints on disk: safetensors files, written atomically and checked when read."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import Field
from torch import Tensor

from agentclient.errors import RunError
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.networks.architecture import Architecture
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import NotNegative, Strict, validate

FORMAT = 2  # Of a run directory and of every file in it.

# From format 2, the metadata starts with the checksum of the rest of its own text.
_HEADER_CHECKSUM = '{{"header_crc32":"{:08x}",'
_HEADER_CHECKSUM_SIZE = len(_HEADER_CHECKSUM.format(0))

Total = Annotated[int, Field(ge=0)]


class Counters(Strict):
    """How far a run has come."""

    steps: Total = 0
    episodes: Total = 0
    seconds: NotNegative = 0.0
    restarts: Total = 0


class About(Strict):
    """A file's metadata. A checkpoint has `counters` and `config`, and a run's policy `steps`."""

    format: int
    header_crc32: str = ""
    crc32: int
    architecture: Architecture
    counters: Counters | None = None
    config: str | None = None  # The text of config.toml.
    steps: Total | None = None
    mean_return: float | None = None  # In the evaluation that made it the best.


class Stored(NamedTuple):
    path: Path
    about: About
    tensors: dict[str, Tensor]

    def weights(self) -> dict[str, Tensor]:
        """The policy's tensors, of a checkpoint too."""
        if self.about.counters is None:
            return self.tensors
        named = ((name.partition("."), value) for name, value in self.tensors.items())
        return {name: value for (part, _, name), value in named if part == "policy"}

    def counters(self) -> Counters:
        if self.about.counters is None:
            raise RunError(f"{self.path} is no checkpoint")
        return self.about.counters


def partial_name(name: str) -> str:
    return f".{name}.partial"


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds all of its old contents or all of the new."""
    partial = path.with_name(partial_name(path.name))
    partial.unlink(missing_ok=True)  # In a folder from elsewhere it could be a link to any file.
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    with contextlib.suppress(OSError):  # Not every file system can do this for a folder.
        sync(path.parent)


def sync(path: Path) -> None:
    """So that after a loss of power, nothing written later is on the disk without this."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def check_format(found: Any, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise RunError(f"{path} has no valid format version")
    if found > FORMAT:
        raise RunError(
            f"{path} has format {found}, but this release reads up to {FORMAT}; upgrade it"
        )


def save_policy(path: Path, policy: Policy, **about: float) -> None:
    _save(path, policy.state_dict(), {"architecture": policy.architecture.model_dump()} | about)


def load_policy(path: Path) -> Policy:
    return build_policy(read_stored(path))


def build_policy(stored: Stored) -> Policy:
    path, architecture, tensors = stored.path, stored.about.architecture, stored.weights()
    try:
        with torch.device("meta"):  # No memory is spent on sizes that the tensors do not bear out.
            expected = Policy(architecture).state_dict()
    except (LookupError, RuntimeError, TypeError, ValueError, ZeroDivisionError) as error:
        raise RunError(f"{path} describes no valid network: {error}") from None
    _check_shapes(path, tensors, expected)
    with torch.random.fork_rng([]):  # Layers draw their first weights from the caller's generator.
        policy = Policy(architecture)
    policy.load_state_dict(tensors)
    return policy


def save_checkpoint(path: Path, learner: Learner, counters: Counters, config: str) -> None:
    about = {
        "architecture": learner.policy.architecture.model_dump(),
        "counters": counters.model_dump(),
        "config": config,
    }
    _save(path, _training_state(learner), about)


def restore_checkpoint(stored: Stored, learner: Learner) -> None:
    path, about, tensors = stored
    policy = learner.policy
    if about.architecture != policy.architecture:
        raise RunError(f"{path} holds a network for other spaces or settings than this run's")
    _check_shapes(path, tensors, _training_state(learner))
    policy.load_state_dict(stored.weights())
    for name, view in learner.optimizer.state().items():
        view.copy_(tensors[f"adam.{name}"])
    learner.generator.set_state(tensors["generator"])


def _training_state(learner: Learner) -> dict[str, Tensor]:
    state = {f"policy.{name}": value for name, value in learner.policy.state_dict().items()}
    state |= {f"adam.{name}": value for name, value in learner.optimizer.state().items()}
    return state | {"generator": learner.generator.get_state()}


def _check_shapes(path: Path, found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    for name in sorted(found.keys() | expected.keys()):
        shapes = [
            list(each[name].shape) if name in each else "nothing" for each in (found, expected)
        ]
        if shapes[0] != shapes[1]:
            raise RunError(
                f"{path} does not fit its network: {name!r} is {shapes[0]}, not {shapes[1]}"
            )


def _save(path: Path, tensors: Mapping[str, Tensor], about: dict[str, Any]) -> None:
    # Copies, because safetensors refuses tensors that share their memory.
    stored = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    # One entry, because safetensors shuffles several, and equal runs should give equal files.
    text = json.dumps({"format": FORMAT, "crc32": _checksum(stored)} | about)[1:]
    metadata = {"envserver": _HEADER_CHECKSUM.format(zlib.crc32(text.encode())) + text}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def read_stored(path: Path) -> Stored:
    if not path.is_file():
        raise RunError(f"there is no {path}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            text = (file.metadata() or {})["envserver"]
            about = dict(json.loads(text))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, RecursionError, TypeError, ValueError) as error:
        raise RunError(f"{path} is damaged: {error}") from None
    except KeyError:
        raise RunError(f"{path} was not saved by agentclient") from None
    check_format(about.get("format"), path)
    expected = _HEADER_CHECKSUM.format(zlib.crc32(text[_HEADER_CHECKSUM_SIZE:].encode()))
    if (about["format"] > 1 or "header_crc32" in about) and not text.startswith(expected):
        raise RunError(f"{path} is damaged: its metadata does not match its checksum")
    if about.get("crc32") != _checksum(tensors):
        raise RunError(f"{path} is damaged: its tensors do not match their checksum")
    return Stored(path, validate(About, about, str(path)), tensors)


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(
                tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum
            )
    return checksum
