"""Policies and checkpoints on disk: safetensors files, written atomically and checked when read."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from agentclient.errors import RunError
from agentclient.learn.architecture import Architecture
from agentclient.learn.learner import Learner
from agentclient.learn.policy import Policy
from agentclient.learn.settings import Strict, validate

FORMAT = 1  # Of a run directory and of every file in it.


class Counters(Strict):
    """How far a run has come."""

    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    restarts: int = 0


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds all of its old contents or all of the new."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # In a folder from elsewhere it could be a link to any file.
    with partial.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def check_format(found: Any, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise RunError(f"{path} has no valid format version")
    if found > FORMAT:
        raise RunError(
            f"{path} has format {found}, but this release reads up to {FORMAT}; upgrade it"
        )


def save_policy(path: Path, policy: Policy) -> None:
    _save(path, policy.state_dict(), {"architecture": policy.architecture.model_dump()})


def load_policy(path: Path) -> Policy:
    tensors, about = _load(path)
    architecture = validate(Architecture, about.get("architecture"), str(path))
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


def save_checkpoint(path: Path, learner: Learner, counters: Counters) -> None:
    about = {
        "architecture": learner.policy.architecture.model_dump(),
        "counters": counters.model_dump(),
    }
    _save(path, _training_state(learner), about)


def load_checkpoint(path: Path, learner: Learner) -> Counters:
    tensors, about = _load(path)
    policy = learner.policy
    if validate(Architecture, about.get("architecture"), str(path)) != policy.architecture:
        raise RunError(f"{path} holds a network for other spaces or settings than this run's")
    _check_shapes(path, tensors, _training_state(learner))
    policy.load_state_dict({name: tensors[f"policy.{name}"] for name in policy.state_dict()})
    for name, view in learner.optimizer.state().items():
        view.copy_(tensors[f"adam.{name}"])
    learner.generator.set_state(tensors["generator"])
    return validate(Counters, about.get("counters"), str(path))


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
    metadata = {"envserver": json.dumps({"format": FORMAT, "crc32": _checksum(stored)} | about)}
    write_atomically(path, safetensors.torch.save(stored, metadata))


def _load(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise RunError(f"there is no {path}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = dict(json.loads((file.metadata() or {})["envserver"]))
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, TypeError, ValueError) as error:
        raise RunError(f"{path} is damaged: {error}") from None
    except KeyError:
        raise RunError(f"{path} was not saved by agentclient") from None
    check_format(about.get("format"), path)
    if about.get("crc32") != _checksum(tensors):
        raise RunError(f"{path} is damaged: its tensors do not match their checksum")
    return tensors, about


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(
                tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum
            )
    return checksum
