"""The masks of environments that the learner steps itself."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from agentclient.errors import EnvCrashedError, EnvTimeoutError, RemoteError, RunError
from agentclient.learn.collecting.rollout import Indices
from agentclient.learn.networks.architecture import Architecture
from envserver.policy.masks import (
    KEY,
    METHOD,
    SOURCES,
    Flags,
    Source,
    mask_inputs,
    observed_masks,
    own_answer,
    read_masks,
)

log = logging.getLogger("agentclient")


class MasksLostError(Exception):
    """A worker died while it was asked for its masks. `__cause__` says how."""


def find_source(
    architecture: Architecture, info: Mapping[Any, Any], call: Callable[[str], Any]
) -> Source | None:
    """`info` is that of a reset, and `call` calls a method of the environment."""
    if mask_inputs(architecture.inputs):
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
        f"--action-mask needs a mask, but the environment has no {SOURCES['observation']}, no "
        f"{SOURCES['info']} after a reset, and no method {SOURCES['method']}"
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
                SOURCES[source],
            )
    except RemoteError:  # This training does not need the method.
        pass


def _observed(architecture: Architecture, observations: Any, count: int) -> Any:
    inputs = architecture.inputs
    return observed_masks(inputs, [each.pick(observations) for each in inputs], count)


def single_mask(
    architecture: Architecture,
    source: Source,
    observation: Any,
    info: Mapping[Any, Any],
    call: Callable[[str], Any],
) -> Flags:
    """The present mask of a single environment."""
    if source == "observation":
        given = _observed(architecture, observation, 1)
    else:
        given = [info.get(KEY) if source == "info" else call(METHOD)]
    mask: Flags = read_masks(given, architecture.output.counts, lambda _: SOURCES[source])[0]
    return mask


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
            given = _observed(self._architecture, observations, len(envs))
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
            self._read(chosen, [own_answer(answers[e], e, *self._masks.shape) for e in chosen])
        masks: Flags = self._masks[envs] | ~acting[:, None]
        return masks

    def _read(self, envs: Indices, given: Any) -> None:
        if len(envs):
            source = SOURCES[self._source]
            self._masks[envs] = read_masks(
                given, self._counts, lambda at: f"{source} of environment {envs[at]}"
            )
