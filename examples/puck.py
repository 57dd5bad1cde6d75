"""A tiny physics engine with a scene of its own: push a puck to the middle of a table.

envserver --env examples/puck.py:Puck
"""

from typing import Any

import gymnasium
import numpy as np

from envserver.scene import Camera, Element, Operation, Scene


class Puck(gymnasium.Env[Any, Any]):
    metadata = {"render_fps": 50}
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self) -> None:
        self.position, self.velocity, self.steps = np.zeros(2), np.zeros(2), 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.position, self.velocity, self.steps = self.np_random.uniform(-1, 1, 2), np.zeros(2), 0
        return np.concatenate([self.position, self.velocity]), {}

    def step(self, action: Any) -> Any:
        self.velocity = 0.98 * self.velocity + 0.1 * action
        self.velocity[abs(self.position + 0.02 * self.velocity) > 1] *= -1
        self.position = self.position + 0.02 * self.velocity
        self.steps += 1
        observation = np.concatenate([self.position, self.velocity])
        return observation, -np.linalg.norm(self.position), False, self.steps >= 500, {}

    def make_scene(self) -> Scene:
        return PuckScene(self)


class PuckScene(Scene):
    def __init__(self, env: Puck) -> None:
        super().__init__(Camera(distance=3.5, elevation=-50))
        self.env = env
        self.pointer: Any = None  # From the camera to where the mouse points.

    def generate_elements(self) -> tuple[list[Element], Camera]:
        where = (*self.env.position, 0.04)
        return [
            Element("table", "plane", (1.1, 1.1, 0), color=(1, 1, 1, 1)),
            Element("goal", "cylinder", (0.2, 0.2, 0.002), color=(0.4, 0.9, 0.6, 0.5)),
            Element("puck", "cylinder", (0.1, 0.1, 0.04), where, color=(1, 0.6, 0.2, 1), body=1),
        ], self.camera

    def move_perturb(self, operation: Operation) -> None:
        if operation.button is None:
            self.pointer = None
            return
        camera, puck = self.camera, np.array([*self.env.position, 0.04])
        ahead = np.cross(camera.displacement(1, 0), camera.displacement(0, 1))
        ahead *= camera.distance / np.linalg.norm(ahead)
        eye = np.asarray(camera.target) - ahead
        if self.pointer is None:  # At the target's depth, where `displacement` holds.
            self.pointer = (puck - eye) * camera.distance**2 / ((puck - eye) @ ahead)
        self.pointer = self.pointer + camera.displacement(operation.dx, operation.dy)
        if (drop := puck[2] - eye[2]) * self.pointer[2] > 0:  # The mouse points at the table.
            spot = np.clip((eye + self.pointer * drop / self.pointer[2])[:2], -1, 1)
            self.env.velocity += spot - self.env.position - 0.2 * self.env.velocity
