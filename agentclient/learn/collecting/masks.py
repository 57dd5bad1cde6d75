"""Action masks: where a task offers them, and how they are read and checked.

A mask has a flag for each choice. Those of a MultiDiscrete space's elements lie end to end.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from agentclient.errors import EnvCrashedError, EnvTimeoutError, RemoteError, RunError
from agentclient.learn.collecting.rollout import Flags, Indices
from agentclient.learn.networks.architecture import Architecture, Input

log = logging.getLogger("agentclient")

KEY, METHOD = "action_mask", "action_masks"

Source = Literal["observation", "info", "method"]
_SOURCES = {
    "observation": f"observation[{KEY!r}]",
    "info": f"info[{KEY!r}]",
    "method": f"{METHOD}()",
}


class MasksLostError(Exception):
    """A worker died while it was asked for its masks. `__cause__` says how."""


def mask_inputs(architecture: Architecture) -> list[Input]:
    """The leaves of the observation that hold its mask, if it has one."""
    return [each for each in architecture.inputs if each.path[:1] == [KEY]]


def find_source(
    architecture: Architecture, info: Mapping[Any, Any], call: Callable[[str], Any]
) -> Source | None:
    """`info` is that of a reset, and `call` calls a method of the environment."""
    if mask_inputs(architecture):
        return "observation"
    if KEY in info:
        return "info"
    try:
        call(METHOD)
    except AttributeError:
        return None
    return "method"


def require_source(
    architecture: Architecture, info: Mapping[Any, Any], call: Callable[[str], Any]
) -> Source:
    if source := find_source(architecture, info, call):
        return source
    raise RunError(
        f"--action-mask needs a mask, but the environment has no {_SOURCES['observation']}, no "
        f"{_SOURCES['info']} after a reset, and no method {_SOURCES['method']}"
    )


def suggest_masks(architecture: Architecture, infos: Mapping[Any, Any], envs: Any) -> None:
    """For a training without masks."""
    try:
        if architecture.output.counts and (
            source := find_source(architecture, infos, lambda name: envs.call(name))
        ):
            log.warning(
                "the environment offers a mask in %s; add --action-mask to choose only the actions "
                "that it allows",
                _SOURCES[source],
            )
    except RemoteError:  # This training does not need the method.
        pass


def observed_masks(architecture: Architecture, observations: Any, count: int) -> Any:
    leaves = [
        np.reshape(each.pick(observations), (count, -1)) for each in mask_inputs(architecture)
    ]
    return np.concatenate(leaves, 1)


def read_masks(given: Any, counts: list[int], whose: Callable[[int], str]) -> Flags:
    """From one mask for each row, in any nesting of arrays, lists and tuples."""
    width = sum(counts)
    is_table = isinstance(given, np.ndarray) and given.dtype != object
    rows = given.reshape(len(given), -1) if is_table else [_flatten(each) for each in given]
    for at, row in enumerate(rows[:1] if is_table else rows):
        if row.dtype.kind not in "biuf":
            raise RunError(f"{whose(at)} is missing, or is not made of bools or numbers")
        if len(row) != width:
            raise RunError(f"{whose(at)} has {len(row)} flags, but there are {width} choices")
    table = np.asarray(rows)
    masks: Flags = table == 1
    if table.dtype != np.bool_ and (odd := ~masks & (table != 0)).any():
        at = int(odd.any(1).argmax())
        raise RunError(f"{whose(at)} holds {table[odd][0]}; use 1 to allow an action and 0 not to")
    allowed = np.logical_or.reduceat(masks, np.cumsum([0, *counts[:-1]]), 1)
    if not allowed.all():
        at, element = np.argwhere(~allowed)[0].tolist()
        what = f"no choice for element {element} of the action" if len(counts) > 1 else "no action"
        raise RunError(f"{whose(at)} allows {what}, though its episode has not ended")
    return masks


def _flatten(mask: Any) -> Any:
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten(part) for part in mask])
    return np.ravel(mask)


def single_mask(
    architecture: Architecture,
    source: Source,
    observation: Any,
    info: Mapping[Any, Any],
    call: Callable[[str], Any],
) -> Flags:
    """The present mask of a single environment."""
    if source == "observation":
        given = observed_masks(architecture, observation, 1)
    else:
        given = [info.get(KEY) if source == "info" else call(METHOD)]
    mask: Flags = read_masks(given, architecture.output.counts, lambda _: _SOURCES[source])[0]
    return mask


def _own_answer(answer: Any, env: int, num_envs: int, width: int) -> Any:
    """A native vector gives each environment the answer for all."""
    is_for_all = isinstance(answer, np.ndarray) and answer.size == num_envs * width
    return answer.reshape(num_envs, width)[env] if is_for_all else answer


class VectorMasks:
    """The present mask of each of a vector's environments."""

    def __init__(self, envs: Any, architecture: Architecture, infos: Mapping[Any, Any]) -> None:
        self._envs = envs
        self._architecture = architecture
        self._counts = architecture.output.counts
        self._source = require_source(architecture, infos, lambda name: envs.call(name))
        self._masks = np.ones((envs.num_envs, sum(self._counts)), np.bool_)

    def note(self, envs: Indices, observations: Any, infos: Any, acting: Flags) -> None:
        """Take in results. An environment whose next step is a reset is not `acting`."""
        if self._source == "observation":
            given = observed_masks(self._architecture, observations, len(envs))
        elif self._source == "info":
            has = np.broadcast_to(infos.get(f"_{KEY}", KEY in infos), len(envs))
            if len(lacking := envs[acting & ~has]):
                raise RunError(f"environment {lacking[0]} gave an info without {KEY!r}")
            given = np.asarray(infos.get(KEY, has))
        else:
            return
        self._read(envs[acting], given[acting])

    def of(self, envs: Indices, acting: Flags) -> Flags:
        if self._source == "method":
            try:
                answers = self._envs.call(METHOD)
            except (EnvCrashedError, EnvTimeoutError) as error:
                raise MasksLostError from error
            chosen = envs[acting]
            self._read(chosen, [_own_answer(answers[e], e, *self._masks.shape) for e in chosen])
        masks: Flags = self._masks[envs] | ~acting[:, None]
        return masks

    def _read(self, envs: Indices, given: Any) -> None:
        if len(envs):
            source = _SOURCES[self._source]
            self._masks[envs] = read_masks(
                given, self._counts, lambda at: f"{source} of environment {envs[at]}"
            )
