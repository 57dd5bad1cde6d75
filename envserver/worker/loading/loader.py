"""Turns an offer into environments: its factory, then its preset, then its wrappers."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from envserver.text.pairs import parse_pairs, split_wrapper
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.failures import NOT_SHAREABLE
from envserver.wire.plan import Kind, Plan
from envserver.wire.program import Program, thaw
from envserver.worker.errors import RefusedError
from envserver.worker.groups.multi_agent import interface_of
from envserver.worker.loading import presets
from envserver.worker.loading.importing import adopt, find, find_callable, import_source, importing
from envserver.worker.loading.parallel import AllAgents
from envserver.worker.loading.sharing import is_shareable
from envserver.worker.loading.simulators import is_simulator, make_simulator

EnvFns = dict[int, Callable[[], Any]]  # By their environments' indices.

_INDEX = "env_index"


class Loader:
    def __init__(self, plan: Plan, program: Program, env_fns: EnvFns | None = None) -> None:
        """A drop-in vector's `env_fns` stand for the offer's spec."""
        self._env_fns = env_fns
        self.takes_env_index = False  # Known once an environment has been made.
        self._plan = plan
        self._offer = plan.offer
        self._program = program
        with importing(plan.offer.spec):
            adopt(program)

    def make(self, row: int) -> Any:
        """The environment of one of the worker's rows, or its whole native vector."""
        plan = self._plan
        try:
            return self._make(row, plan.render_mode)
        except Exception:
            if not plan.may_not_render:
                raise
        return self._make(row, None)  # A mode that is declared may be unusable here.

    def _make(self, row: int, render_mode: str | None) -> Any:
        plan, offer = self._plan, self._offer
        with importing(offer.spec):
            kwargs = self._kwargs(row) | ({"render_mode": render_mode} if render_mode else {})
            make, wrappers = self._factory(plan.first_env + row), self._wrappers()
        env: Any
        if offer.preset == "retro":
            env = presets.make_retro(make, offer.spec, kwargs, offer.preset_options)
        elif offer.preset == "atari":
            env = presets.make_atari(make, kwargs, offer.preset_options)
        else:
            env = make(**kwargs)
        _keep_mujoco_frames_apart()
        if plan.original == "sb3" and not isinstance(env, gymnasium.Env):  # SB3 adapts the old gym.
            env = import_source("stable_baselines3.common.vec_env.patch_gym")._patch_env(env)
        self._check(env, offer.spec)
        for name, wrap in wrappers:
            self._check(env := wrap(env), name)
        if plan.checks_sharing and not is_shareable(env):
            env.close()
            raise RefusedError(NOT_SHAREABLE)
        is_batched = plan.kind is Kind.VECTOR and interface_of(env) == pb.PARALLEL
        return AllAgents(env) if is_batched else env

    def _kwargs(self, row: int) -> dict[str, Any]:
        """The operator's, and then the client's."""
        kwargs = parse_pairs(self._offer.kwargs)
        kwargs |= {name: thaw(frozen) for name, frozen in self._program.kwargs.items()}
        if given := self._plan.env_kwargs:
            for name, packed in given[row % len(given)].items():
                try:
                    kwargs[name] = values.unpack_request(bytes.fromhex(packed))
                except ValueError as error:
                    raise RefusedError(f"cannot read the argument {name}: {error}") from None
        return kwargs

    def _factory(self, index: int) -> Any:
        """For retro, its module."""
        if self._env_fns:
            return self._env_fns[index]
        offer, frozen = self._offer, self._program.factories
        if is_simulator(offer):
            if frozen:
                raise RefusedError("an old Python needs the environment's name, as in old.py:make")
            self.takes_env_index = not offer.old_python
            return functools.partial(make_simulator, self._plan, index)
        if offer.preset == "retro":
            return import_source("stable_retro")
        if offer.preset == "atari":
            import_source("ale_py")
        found = thaw(frozen[index % len(frozen)]) if frozen else find(offer.spec)
        if offer.native_vector:
            if isinstance(found, str):
                mode = "vector_entry_point"
                found = functools.partial(gymnasium.make_vec, found, vectorization_mode=mode)
            return functools.partial(found, num_envs=self._plan.num_envs)
        make = functools.partial(gymnasium.make, found) if isinstance(found, str) else found
        # An `env_fn` of a drop-in vector takes nothing: its defaults hold what it has captured.
        self.takes_env_index = not self._plan.original and _declares_index(found)
        return functools.partial(make, **{_INDEX: index}) if self.takes_env_index else make

    def _wrappers(self) -> list[tuple[str, Callable[[Any], Any]]]:
        wrappers: list[tuple[str, Callable[[Any], Any]]] = []
        for position, (name, pairs) in enumerate(map(split_wrapper, self._offer.wrappers)):
            frozen = self._program.wrappers.get(str(position))
            wrapper = thaw(frozen) if frozen else find_callable(name, "--wrapper", "Class")
            wrappers.append((name, functools.partial(wrapper, **parse_pairs(pairs))))
        return wrappers

    def policies(self) -> dict[str, Callable[[Any], Any]]:
        """By name, what makes each from a client's weights."""
        found = {}
        with importing(self._offer.spec):
            for name, _, spec in (each.partition("=") for each in self._offer.policies):
                frozen = self._program.policies.get(name)
                found[name] = (
                    thaw(frozen) if frozen else find_callable(spec, "--policy", "function")
                )
        return found

    def _check(self, env: Any, maker: str) -> None:
        plan = self._plan
        kind = VectorEnv if plan.kind is Kind.NATIVE_VECTOR else gymnasium.Env
        if isinstance(env, VectorEnv) and kind is VectorEnv and env.num_envs != plan.num_envs:
            raise RefusedError(f"{maker} made {env.num_envs} environments, not {plan.num_envs}")
        is_multi_agent = interface_of(env) != pb.GYMNASIUM
        may_be_batched = interface_of(env) == pb.PARALLEL and not plan.original
        if (
            isinstance(env, kind)
            or (is_multi_agent and plan.kind is Kind.SINGLE)
            or (may_be_batched and plan.kind is Kind.VECTOR)
        ):
            return
        hint = ""
        if isinstance(env, VectorEnv):
            hint = "; add --native-vector"
        elif is_multi_agent:
            hint = (
                "; open a PettingZoo environment with make_parallel, make_parallel_vec or make_aec"
            )
        elif any(each.__module__.split(".")[0] == "gym" for each in type(env).__mro__):
            hint = (
                "; it is built on the old gym, so derive it from gymnasium.Env, or wrap it in "
                "shimmy.GymV21CompatibilityV0(env=...)"
            )
        elif plan.original and hasattr(env, "step"):  # Gymnasium's vector asks for no base class.
            return
        raise RefusedError(
            f"{maker} gave a {type(env).__name__}, not Gymnasium's {kind.__name__}{hint}"
        )


def _declares_index(found: Any) -> bool:
    if isinstance(found, str):
        found = getattr(gymnasium.registry.get(found), "entry_point", None)
        found = load_env_creator(found) if isinstance(found, str) else found
    with contextlib.suppress(TypeError, ValueError):  # It has no signature to read.
        return _INDEX in inspect.signature(found).parameters
    return False


def _keep_mujoco_frames_apart() -> None:
    """Gymnasium draws into whichever OpenGL context was made last, be it another environment's."""
    rendering = sys.modules.get("gymnasium.envs.mujoco.mujoco_rendering")
    if rendering is None or hasattr(rendering.OffScreenViewer.render, "__wrapped__"):
        return
    render = rendering.OffScreenViewer.render

    @functools.wraps(render)
    def render_in_own_context(viewer: Any, *args: Any, **kwargs: Any) -> Any:
        viewer.make_context_current()
        return render(viewer, *args, **kwargs)

    rendering.OffScreenViewer.render = render_in_own_context
