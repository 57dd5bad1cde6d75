"""Films an evaluation's first episode."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gymnasium

from agentclient.errors import RunError

try:
    import imageio.v2 as imageio
    import imageio_ffmpeg  # noqa: F401
except ImportError as error:
    raise RunError(f"--video needs {error.name}. Run: pip install 'envserver[record]'") from None


class Video(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Writes the first episode's frames as they come. Close it to finish the file."""

    def __init__(self, env: gymnasium.Env[Any, Any], path: Path) -> None:
        super().__init__(env)
        kind = path.suffix.lower()
        if kind not in (".mp4", ".gif"):
            raise RunError(f"--video takes a file that ends in .mp4 or .gif, not {path}")
        fps = env.metadata.get("render_fps") or 30
        path.parent.mkdir(parents=True, exist_ok=True)
        # Browsers slow down a GIF whose frames last under 20 ms, and H.264 wants even sides.
        gif = {"duration": max(20, 1000 / fps), "loop": 0}
        options: Any = gif if kind == ".gif" else {"fps": fps, "macro_block_size": 2}
        self._writer: Any = imageio.get_writer(path.absolute(), **options)
        self._episodes = 0

    def reset(self, **options: Any) -> Any:
        self._episodes += 1
        return self._film(super().reset(**options))

    def step(self, action: Any) -> Any:
        return self._film(super().step(action))

    def _film(self, result: Any) -> Any:
        if self._episodes == 1:
            self._writer.append_data(self.render())
        return result

    def close(self) -> None:
        self._writer.close()
        super().close()
