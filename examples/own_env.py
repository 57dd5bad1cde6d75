"""An environment of your own, served from its file. Nothing in it knows of envserver.

envserver --env examples/own_env.py:Corridor --env-kwarg length=8
agentclient train --env examples/own_env.py:Corridor --steps 20000
python examples/own_env.py
"""

from typing import Any

import gymnasium


class Corridor(gymnasium.Env[int, int]):
    """Walk right to the door. Every step costs 1."""

    def __init__(self, length: int = 5) -> None:
        self.observation_space = gymnasium.spaces.Discrete(length + 1)
        self.action_space = gymnasium.spaces.Discrete(2)
        self.length = length
        self.position = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = 0
        return self.position, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.position = max(0, self.position + (1 if action else -1))
        return self.position, -1.0, self.position == self.length, False, {}


if __name__ == "__main__":
    import agentclient

    with (
        agentclient.launch(f"{__file__}:Corridor", env_kwargs={"length": 3}) as server,
        agentclient.make(server.address) as env,
    ):
        env.reset()
        for _ in range(env.get_attr("length")):
            print(env.step(1))
