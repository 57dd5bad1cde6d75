"""Turns an offer into an environment. This is the only code that imports the operator's."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from envserver import presets
from envserver.failures import RefusedError
from envserver.offer import Offer, parse_pairs

Env = gymnasium.Env[Any, Any]

_PACKAGES = {
    "ale_py": "ale-py",
    "cv2": "opencv-python-headless",
    "gymnasium_robotics": "gymnasium-robotics",
    "highway_env": "highway-env",
    "imageio": "imageio",
    "minigrid": "minigrid",
    "stable_retro": "stable-retro",
}


def make_env(offer: Offer, render_mode: str | None) -> Env:
    """One environment, with its preset and then its wrappers around it."""
    kwargs = _kwargs(offer, render_mode)
    if offer.preset == "retro":
        env = presets.make_retro(_import("stable_retro"), offer.spec, kwargs, offer.preset_options)
    elif offer.preset == "atari":
        _import("ale_py")
        env = presets.make_atari(_maker(offer.spec, gymnasium.make), kwargs, offer.preset_options)
    else:
        env = _maker(offer.spec, gymnasium.make)(**kwargs)
    _keep_mujoco_frames_apart()
    wrapped: Env = _wrap(env, offer, gymnasium.Env)
    return wrapped


def make_native_vector(
    offer: Offer, num_envs: int, render_mode: str | None
) -> VectorEnv[Any, Any, Any]:
    """The environment's own vector implementation, or what the factory returns for `num_envs`."""
    make_vec = functools.partial(gymnasium.make_vec, vectorization_mode="vector_entry_point")
    envs = _maker(offer.spec, make_vec)(num_envs=num_envs, **_kwargs(offer, render_mode))
    wrapped: VectorEnv[Any, Any, Any] = _wrap(envs, offer, VectorEnv)
    if wrapped.num_envs != num_envs:
        raise RefusedError(f"{offer.spec} made {wrapped.num_envs} environments, not {num_envs}")
    return wrapped


def _kwargs(offer: Offer, render_mode: str | None) -> dict[str, Any]:
    return parse_pairs(offer.kwargs) | ({"render_mode": render_mode} if render_mode else {})


def _wrap(env: Any, offer: Offer, kind: type) -> Any:
    if not isinstance(env, kind):
        hint = "; add --native-vector" if isinstance(env, VectorEnv) else ""
        raise RefusedError(f"{offer.spec} gave a {type(env).__name__}, not a {kind.__name__}{hint}")
    for wrapper in offer.wrappers:
        source, _, name = wrapper.rpartition(":")
        if not source:
            raise RefusedError(f"--wrapper takes module:Class, but got {wrapper!r}")
        env = _attribute(_import(source), name, [])(env)
        if not isinstance(env, kind):
            raise RefusedError(f"{wrapper} gave a {type(env).__name__}, not a {kind.__name__}")
    return env


def _maker(spec: str, from_registry: Callable[..., Any]) -> Callable[..., Any]:
    source, _, name = spec.rpartition(":")
    module = _import(source) if source else None
    # An id without a version means its newest, unless the module has a factory of that name.
    if name in gymnasium.registry or (
        not hasattr(module, name)
        and any(each.startswith(f"{name}-v") for each in gymnasium.registry)
    ):
        return functools.partial(from_registry, name)
    if module is not None:
        return _attribute(module, name, gymnasium.registry)
    if name.endswith(".py"):
        raise RefusedError(f"name the function or class that makes it, as in {name}:make_env")
    example = f"ale_py:{name}" if name.startswith("ALE/") else f"its_package:{name}"
    raise RefusedError(
        f"Gymnasium has no environment {name!r}.{_suggest(name, gymnasium.registry)} "
        f"If a package registers it, name the package too: {example}"
    )


def _attribute(module: ModuleType, name: str, ids: Iterable[str]) -> Callable[..., Any]:
    found: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(found):
        names = [*ids, *(key for key, value in vars(module).items() if callable(value))]
        raise RefusedError(f"{module.__name__} provides no {name!r}.{_suggest(name, names)}")
    return found


def _suggest(name: str, known: Iterable[str]) -> str:
    by_folded = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(by_folded[each] for each in close)}?" if close else ""


@functools.cache
def _import(source: str) -> ModuleType:
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser())
    sys.path.append(str(Path.cwd()))
    return importlib.import_module(source)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise RefusedError(f"there is no file {path}")
    sys.path.insert(0, str(path.resolve().parent))  # As `python file.py` does, for its neighbours.
    loaded = sys.modules.get(path.stem)
    if loaded and Path(getattr(loaded, "__file__", None) or "").resolve() == path.resolve():
        return loaded
    name = f"{path.stem}_env" if loaded else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # It is a .py file.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def install_hint(error: BaseException) -> str:
    """How to get the package whose absence caused `error`, or nothing."""
    for each in (error, error.__cause__):
        if isinstance(each, ModuleNotFoundError) and each.name in _PACKAGES:
            return f". Install it where the server runs: pip install {_PACKAGES[each.name]}"
    return ""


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
