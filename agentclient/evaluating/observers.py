"""What follows an evaluation's episodes step by step, such as a camera."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from agentclient.errors import RunError
from envserver.wire.frames.codecs import Transition

Render = Callable[[], Any]


class Observer(Protocol):
    def begin(self, seed: int, observation: Any, render: Render) -> None: ...

    def step(self, seed: int, action: Any, transition: Transition, render: Render) -> None: ...

    def end(self, seed: int, last_info: dict[str, Any] | None) -> None:
        """Without an info, the episode was not finished."""


class Camera:
    """Writes each episode's frames as they come, and deletes the file if it is not wanted."""

    def __init__(
        self, path_of: Callable[[int], Path | None], only_failures: bool, fps: Any
    ) -> None:
        try:
            import imageio.v2 as imageio
            import imageio_ffmpeg  # noqa: F401
        except ImportError as error:
            raise RunError(
                f"a video needs {error.name}. Run: pip install 'envserver[record]'"
            ) from None
        self.files: dict[int, Path] = {}
        self._open, self._path_of, self._only_failures = imageio.get_writer, path_of, only_failures
        self._fps = fps or 30
        self._writers: dict[int, Any] = {}

    def begin(self, seed: int, observation: Any, render: Render) -> None:
        if path := self._path_of(seed):
            path.parent.mkdir(parents=True, exist_ok=True)
            # Browsers slow down a GIF whose frames last under 20 ms, and H.264 wants even sides.
            gif = {"duration": max(20, 1000 / self._fps), "loop": 0}
            options: Any = (
                gif if path.suffix.lower() == ".gif" else {"fps": self._fps, "macro_block_size": 2}
            )
            self.files[seed], self._writers[seed] = path, self._open(path.absolute(), **options)
            self._writers[seed].append_data(render())

    def step(self, seed: int, action: Any, transition: Transition, render: Render) -> None:
        if seed in self._writers:
            self._writers[seed].append_data(render())

    def end(self, seed: int, last_info: dict[str, Any] | None) -> None:
        if writer := self._writers.pop(seed, None):
            writer.close()
            if self._only_failures and last_info is not None and _has_succeeded(last_info):
                self.files.pop(seed).unlink(missing_ok=True)

    def close(self) -> None:
        """Episodes that are still under way have not gone wrong."""
        for seed in [*self._writers]:
            self.end(seed, {})


def _has_succeeded(info: dict[str, Any]) -> bool:
    return bool(info.get("is_success", info.get("success", True)))
