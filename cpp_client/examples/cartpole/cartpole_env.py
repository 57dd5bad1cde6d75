"""The C++ simulator beside this file, as a Gymnasium environment. `make cpp` builds it.

envserver --env cpp_client/examples/cartpole/cartpole_env.py:ForceCartPole-v0
agentclient-cpp train --steps 150000
"""

from typing import Any

import cartpole_sim
import gymnasium
import numpy as np


class ForceCartPole(gymnasium.Env[Any, Any]):
    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,))
        self._simulator = cartpole_sim.CartPole()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.state = self.np_random.uniform(-0.05, 0.05, 4)
        return np.array(self._simulator.state, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._simulator.push(10 * float(action[0]))
        observation = np.array(self._simulator.state, np.float32)
        return observation, 1.0, self._simulator.has_fallen(), False, {}


gymnasium.register("ForceCartPole-v0", ForceCartPole, reward_threshold=475, max_episode_steps=500)
