"""Serves an environment of gym or of an old Gymnasium, in a Python that cannot run a worker.

`--python` starts it as a program. Its argument is the environment's spec, and `kwargs` holds that
environment's arguments as a Python literal. It needs Python 3.7.
"""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import envserver_program as program


def find(spec: str) -> Any:
    """What makes the environment."""
    source, _, name = spec.rpartition(":")
    module = None
    if source.endswith(".py"):
        path = Path(source).expanduser().resolve()
        if not path.is_file():
            raise FileNotFoundError(f"there is no file {source}")
        sys.path.insert(0, str(path.parent))
        found: Any = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules.setdefault(path.stem, importlib.util.module_from_spec(found))
        found.loader.exec_module(module)
    elif source:
        sys.path.append(str(Path.cwd()))
        module = importlib.import_module(source)
    if hasattr(module, name):
        return getattr(module, name)
    families = [each for each in ("gym", "gymnasium") if each in sys.modules]
    families = families or ["gym" if importlib.util.find_spec("gym") else "gymnasium"]
    return functools.partial(importlib.import_module(families[0]).make, name)


def describe(space: Any) -> program.Space:
    kinds = {each.__name__ for each in type(space).__mro__}
    if "Box" in kinds:
        return program.box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return program.discrete(space.n, getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return program.multi_discrete(space.nvec)
    if "MultiBinary" in kinds:
        return program.multi_binary(*space.shape)
    if "Dict" in kinds:
        return program.named({name: describe(each) for name, each in space.spaces.items()})
    if "Tuple" in kinds:
        return program.ordered(*map(describe, space.spaces))
    raise TypeError(f"the space {space!r} cannot travel from this Python")


class Adapter:
    """The environment, with the methods of today's Gymnasium."""

    def __init__(self, make: Any, kwargs: dict[str, Any], renders: bool) -> None:
        self.env = env = make(**kwargs)
        self._inner = getattr(env, "unwrapped", env)
        # Before gym 0.26, `render` is told its mode.
        self._mode = {"mode": "rgb_array"} if self._takes("render", "mode") else {}
        metadata = getattr(env, "metadata", {})
        self.can_draw = "rgb_array" in metadata.get(
            "render_modes", metadata.get("render.modes", ())
        )
        self.fps = metadata.get("render_fps", metadata.get("video.frames_per_second"))
        if renders and not self._mode and getattr(env, "render_mode", None) != "rgb_array":
            env.close()
            self.env = make(**kwargs, render_mode="rgb_array")

    def _takes(self, method: str, name: str) -> bool:
        found = getattr(self._inner, method, None)
        return found is not None and name in inspect.signature(found).parameters

    def draw(self) -> Any:
        return self.env.render(**self._mode)

    def reset(self, seed: int | None, options: Any) -> tuple[Any, Any]:
        arguments = {} if options is None else {"options": options}
        if seed is not None and self._takes("reset", "seed"):
            arguments["seed"] = seed
        elif seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        if self._takes("reset", "return_info"):
            arguments["return_info"] = True
        found = self.env.reset(**arguments)
        is_pair = isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], dict)
        return found if is_pair and self._takes("reset", "seed") else (found, {})

    def step(self, action: Any) -> Any:
        found = self.env.step(action)
        if len(found) == 5:
            return found
        observation, reward, done, info = found
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info


def serve(link: program.Environment, adapter: Adapter) -> None:
    while link.reset():
        try:
            observation, info = adapter.reset(link.seed if link.is_seeded else None, link.options)
            results = observation, 0.0, False, False, info
            while link.exchange(*results):
                results = adapter.step(link.action)
        except Exception as error:
            report(link, error)
    getattr(adapter.env, "close", lambda: None)()


def report(link: program.Environment, error: Exception) -> None:
    link.fail(f"{type(error).__name__}: {error}", traceback.format_exc())


def main() -> None:
    link, spec = program.connect(), sys.argv.pop()
    os.chdir(os.environ["ENVSERVER_ORIGIN"])  # As a worker would be.
    try:
        kwargs = ast.literal_eval(link.text("kwargs"))
        adapter = Adapter(find(spec), kwargs, renders=link.text("render_mode") is not None)
        env, known = adapter.env, getattr(adapter.env, "spec", None)
        facts = {
            key: getattr(known, key, None)
            for key in ("id", "max_episode_steps", "reward_threshold")
        }
        spaces = describe(env.observation_space), describe(env.action_space)
        link.describe(*spaces, adapter.draw if adapter.can_draw else None, fps=adapter.fps, **facts)
    except Exception as error:
        report(link, error)
    else:
        serve(link, adapter)


if __name__ == "__main__":
    main()
