"""Environments for the viewer's tests."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from envserver.scene import Element, Scene

RED, GREEN, BLUE, YELLOW, CYAN = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)


def offer(name):
    return f"--env={__file__}:{name}"


class Textured(gymnasium.Env):
    """Stands still. An odd seed raises its hill, and an even one flattens it."""

    metadata = {"render_fps": 1}
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self):
        import mujoco

        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("textures.xml")))
        quarters = np.array([[RED, GREEN], [BLUE, YELLOW]])
        self.model.texture("flat").data[:] = quarters.repeat(16, 0).repeat(16, 1)
        faces = self.model.texture("cube").data.reshape(6, -1, 3)
        faces[:] = np.array([GREEN, RED, BLUE, (90, 90, 90), CYAN, YELLOW])[:, None]
        self.data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, self.data)

    def reset(self, *, seed=None, options=None):
        self.model.hfield_data[:] = (seed or 0) % 2
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


class Walk(gymnasium.Env):
    """Five steps, each paying its action times -100,000 and -1 more. It names its actions."""

    metadata = {"render_modes": ["ansi"], "render_fps": 50}
    observation_space = spaces.Box(0, 5, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self._steps, self._seed = 0, None

    def get_action_meanings(self):
        return ["stroll", "<b>sprint"]

    def reset(self, *, seed=None, options=None):
        self._steps, self._seed = 0, self._seed if seed is None else seed
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        observation = np.full(1, self._steps, np.float32)
        return observation, -1 - 1e5 * float(action), self._steps == 5, False, {}

    def render(self):
        return f"seed {self._seed}"


class Wide(gymnasium.Env):
    """Never ends, and has an action of sixty numbers.

    The seeds 13 and 14 make it fail. With 15 its rewards depend on more than the seed, and with 16
    it holds a pipe, which rules out a snapshot.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (60,))

    def reset(self, *, seed=None, options=None):
        self._seed, self._luck = seed, np.random.default_rng(None if seed == 15 else seed)
        if seed == 16:
            os.pipe()
        return np.zeros(1), {"pid": os.getpid()}

    def step(self, action):
        if self._seed == 13:
            raise ZeroDivisionError("the reactor melted")
        if self._seed == 14:
            sys.exit(3)
        luck = self._luck.random()
        return np.array([luck]), luck, False, False, {"pid": os.getpid()}


class SlowToWake(gymnasium.Env):
    """Its frames are their own count. The first takes a second and a half."""

    metadata = {"render_modes": ["ansi"]}
    observation_space = action_space = spaces.Discrete(1)

    def __init__(self, render_mode=None):
        self.render_mode, self._frames = render_mode, 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def render(self):
        time.sleep(0 if self._frames else 1.5)
        self._frames += 1
        return str(self._frames)


class _Ball(Scene):
    def generate_elements(self):
        return [Element("ball", "sphere", (1, 1, 1), (1, 0, 0), color=(1, 1, 1, 1))], self.camera


class Sluggish(gymnasium.Env):
    """Has a scene, and takes a tenth of a second for a step."""

    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        time.sleep(0.1)
        return 0, 0.0, False, False, {}

    def make_scene(self):
        return _Ball()


class Masked(gymnasium.Env):
    """Each of its twelve steps allows one action, which pays 1. It never looks any different.

    With the seed 13 it gives no mask.
    """

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(12)

    def reset(self, *, seed=None, options=None):
        self._steps, self._seed = 0, seed
        return np.zeros(1, np.float32), self._info()

    def step(self, action):
        reward, self._steps = float(action == self._steps), self._steps + 1
        return np.zeros(1, np.float32), reward, self._steps == 12, False, self._info()

    def _info(self):
        return {} if self._seed == 13 else {"action_mask": np.arange(12) == self._steps % 12}


class Brittle(gymnasium.Env):
    """Shows the sum of its actions. An episode has three steps, and its process dies at sum 5."""

    metadata = {"render_modes": ["ansi"]}
    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode, self._sum = render_mode, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._sum = 0, self._sum if seed is None else 0
        return self._sum, {}

    def step(self, action):
        self._steps, self._sum = self._steps + 1, self._sum + int(action)
        if self._sum == 5:
            os._exit(7)
        return self._sum, 0.0, self._steps == 3, False, {}

    def render(self):
        return f"sum {self._sum}"
