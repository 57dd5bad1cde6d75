"""Environments for the tests. Servers load them as tests/fakes.py:Name."""

import collections
import ctypes
import enum
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Colour(enum.IntEnum):
    RED = 1
    GREEN = 2


Point = collections.namedtuple("Point", "x y")


class Words(spaces.Space):
    """A space of the environment's own class."""

    def sample(self, mask=None, probability=None):
        return {"words": ["go", "left"][: self.np_random.integers(1, 3)]}

    def contains(self, x):
        return True

    def __eq__(self, other):
        return isinstance(other, Words)


class Scripted(gymnasium.Env):
    """Does what a pickled script says, so that one offer serves many tests.

    It cycles through the script's `observations` (or samples them), `rewards`, `flags` and `infos`.
    With `echo`, its infos also show what it was given, and so any change on the way.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 7, "extra": (1, np.float32(2))}

    def __init__(self, path, render_mode=None):
        self.render_mode = render_mode
        self._load(path)

    def _load(self, path):
        self._script = pickle.loads(Path(path).read_bytes())
        self.observation_space = self._script.get("observation_space", spaces.Box(-1, 1, (2,)))
        self.action_space = self._script.get("action_space", spaces.Discrete(3))

    def _next(self, key, default):
        items = self._script.get(key) or [default]
        return items[(self._phase + self._t) % len(items)]

    def _observe(self):
        if "observations" in self._script:
            return self._next("observations", None)
        return self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if options and "script" in options:
            self._load(options["script"])
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self._t, self._phase = 0, (seed or 0) % 7
        self._length = self._script.get("length") or self.np_random.integers(2, 6)
        echo = {"given": (seed, options)} if self._script.get("echo") else {}
        return self._observe(), self._next("infos", {}) | echo

    def step(self, action):
        self._t += 1
        over, odd = bool(self._t >= self._length), bool(self._length % 2)
        terminated, truncated = self._next("flags", (over and odd, over and not odd))
        echo = {"given": (action,)} if self._script.get("echo") else {}
        reward = self._next("rewards", self._t / 3)
        return self._observe(), reward, terminated, truncated, self._next("infos", {}) | echo

    def render(self):
        return f"step {self._t} \N{SNOWMAN}"


class Reuser(gymnasium.Env):
    """Writes every observation into one buffer, and keeps its last action."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Box(-9, 9, (1,))

    def __init__(self):
        self._buffer, self._kept = np.zeros(1, np.float32), np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self._buffer[:] = 0
        return self._buffer, {"buffer": self._buffer}

    def step(self, action):
        reward, self._kept = float(self._kept[0]), action
        self._buffer += 1
        return self._buffer, reward, bool(self._buffer[0] == 3), False, {"buffer": self._buffer}


def misbehave(fault):
    if fault == "raise":
        raise ZeroDivisionError("the reactor melted")
    if fault == "exit":
        sys.exit(3)
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        ctypes.PyDLL(None).sleep(1000)  # PyDLL keeps the GIL.


class Gadget(gymnasium.Env):
    """Has attributes to reach, and can be told to be slow, to fail, or to leak."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)  # Steps, and a random number.
    action_space = spaces.Discrete(2)

    def __init__(self, orders=None, length=5):
        self.length = length
        self.level = 1
        self.delay = 0.0
        self.leak_mb = 0
        self.faults = {}  # Where: what.
        self.steps_taken = 0
        self._secret = "hidden"
        self._leaked = []
        if orders and Path(orders).exists():
            misbehave(Path(orders).read_text())

    def reset(self, *, seed=None, options=None):
        misbehave(self.faults.get("reset"))
        super().reset(seed=seed)
        self._t = 0
        return np.array([0, self.np_random.random()]), {}

    def step(self, action):
        misbehave(self.faults.get("step"))
        time.sleep(self.delay)
        self._leaked.append(b"x" * self.leak_mb * 2**20)
        self._t += 1
        self.steps_taken += 1
        observation = np.array([self._t, self.np_random.random()])
        return observation, float(action), self._t == self.length, False, {}

    def close(self):
        misbehave(self.faults.get("close"))

    @property
    def gain(self):
        return self.level

    @gain.setter
    def gain(self, value):
        if value < 0:
            raise ValueError("a gain cannot be negative")
        self.level = value

    def add(self, a, b=0):
        return a + b + self.level

    def action_masks(self):
        return np.array([True, self._t % 2 == 0])

    def pid(self):
        return os.getpid()

    def leak_if(self, pid):
        self._leaked.append(b"x" * (pid == os.getpid()) * 130 * 2**20)

    def fail(self):
        raise KeyError("no such level")

    def get_function(self):
        return lambda: None

    def blob(self, size):
        return bytes(size)

    def raise_at_signal(self, number):
        signal.signal(number, lambda *_: misbehave("raise"))

    def start_helpers(self):
        """One in our process group, one in a session of its own, and a fork."""
        pids = [subprocess.Popen(["sleep", "600"], start_new_session=new).pid for new in (0, 1)]
        if (fork := os.fork()) == 0:
            time.sleep(600)
            os._exit(0)
        return [*pids, fork]

    def variable(self, name):
        return os.environ.get(name)


class Puppet(Gadget):
    """For clients that cannot set attributes: its action says how it is to behave."""

    action_space = spaces.Discrete(6)

    def crash_if(self, seed):
        misbehave("kill" if self.np_random_seed == seed else None)

    def step(self, action):
        self.delay = 2.0 * (action == 1)
        misbehave([None, None, "raise", "exit", "segfault", "hang"][action])
        return *super().step(0)[:4], {"t": self._t, "half": np.float32(0.5)}


class Rude(Gadget):
    def __init__(self):
        super().__init__()
        assert len(sys.argv) == 1
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        assert sys.stdin.read() == ""

    def step(self, action):
        print("x" * 2**19)
        return super().step(action)


class Unsendable(Gadget):
    def step(self, action):
        *rest, _ = super().step(action)
        loop = []
        loop.append(loop)
        return *rest, {"fine": 1, "handle": sys.stdin, "inner": {"loop": loop, "fine": 2}}


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def long_gadget():
    return Gadget(length=1000)


class Flaky(gymnasium.Wrapper):
    """Takes its worker down at every 200th step."""

    _steps = 0

    def step(self, action):
        self._steps += 1
        if self._steps == 200:
            misbehave("kill")
        return super().step(action)


class Quiz(gymnasium.Env):
    """Shows one of two cues, and pays 1 for the matching action."""

    def __init__(self, observe="box", act="discrete"):
        self._observe, self._act = observe, act
        self.observation_space = {
            "box": spaces.Box(0, 2000, (2,)),
            "discrete": spaces.Discrete(2, start=5),
            "first": spaces.Box(0, 255, (2, 36, 40), np.uint8),
            "last": spaces.Box(0, 255, (36, 40, 3), np.uint8),
            "dict": spaces.Dict(
                noise=spaces.Box(-1, 1, (3,)),
                rest=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
                picture=spaces.Box(0, 255, (36, 36, 1), np.uint8),
            ),
        }[observe]
        self.action_space = {
            "discrete": spaces.Discrete(3, start=-1),
            "multi_discrete": spaces.MultiDiscrete([2, 3], start=[1, 0]),
            "multi_binary": spaces.MultiBinary(2),
            "box": spaces.Box(-1, 1, (2,)),
        }[act]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cue = self._cue = int(self.np_random.integers(2))
        if self._observe == "box":  # Unlearnable in time without normalisation.
            return np.array([1000 + cue, 1000], np.float32), {}
        if self._observe == "discrete":
            return 5 + cue, {}
        if self._observe == "dict":
            noise = self.np_random.uniform(-1, 1, 3).astype(np.float32)
            rest = (np.zeros(2, np.int8), np.array([0, 2 * cue]))
            return {"noise": noise, "rest": rest, "picture": np.zeros((36, 36, 1), np.uint8)}, {}
        image = np.zeros(self.observation_space.shape, np.uint8)
        (image if self._observe == "last" else image.transpose(1, 2, 0))[18 * cue :][:18] = 255
        return image, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        right = {
            "discrete": [-1, 1],
            "multi_discrete": [[1, 2], [2, 0]],
            "multi_binary": [[0, 1], [1, 0]],
            "box": [[-1, 0.5], [0.5, -0.5]],
        }[self._act][self._cue]
        error = float(np.square(np.subtract(action, right)).sum())
        return self.reset()[0], 1 - (error if self._act == "box" else error > 0), True, False, {}


QUIZZES = [
    ("box", "discrete"),
    ("discrete", "multi_discrete"),
    ("discrete", "multi_binary"),
    ("discrete", "box"),
    ("first", "discrete"),
    ("last", "discrete"),
    ("dict", "discrete"),
]


def quiz_settings(observe, act):
    """With which PPO learns a quiz in a second or two, by a wide margin on any seed."""
    # It is the number of updates that counts, so rollouts are short.
    settings = {"steps": 2000, "rollout_steps": 4, "epochs": 4, "learning_rate": 3e-3}
    if observe in ("first", "last"):
        settings |= {"steps": 1000, "learning_rate": 1e-3}
    if act == "box":  # With a wider Gaussian, it would pay to hide where the box clips the noise.
        settings |= {"steps": 8000, "rollout_steps": 16, "log_std": -1.0}
    return settings | {"hidden": [32], "threads": 1, "eval_deterministic": True}


class Treadmill(gymnasium.Env):
    """Pays 1 for ever, but has a time limit, where it shows a state that is seen nowhere else."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._t += 1
        return np.full(1, self._t, np.float32), 1.0, False, self._t == 3, {}


def endless():
    """A treadmill that always looks the same, so that its value must be 1 / (1 − γ)."""
    return gymnasium.wrappers.TransformObservation(Treadmill(), np.ones_like, None)


class Shapes(gymnasium.Env):
    """One of each of MuJoCo's shapes, falling."""

    observation_space = action_space = spaces.Discrete(1)

    def __init__(self):
        import mujoco

        self._step = mujoco.mj_step
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).parent / "viewer/shapes.xml"))
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        self.model.geom("floor").rgba = (options or {}).get("floor", (1, 1, 1, 1))
        return self.step(0)[0], {}

    def step(self, action):
        self._step(self.model, self.data)
        return 0, 0.0, False, False, {}


class Painting(gymnasium.Env):
    """Draws from the generator of its physics, takes its time, or fails to."""

    metadata = {"render_modes": ["rgb_array", "ansi"]}
    observation_space = spaces.Box(0, 1, (), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.delay, self.fault, self.drawn = 0, None, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(), {}

    def step(self, action):
        info = {"<i>key</i>": "<img src=x onerror=alert(1)>"}
        return self.np_random.random(), 1.0, self.np_random.random() < 0.05, False, info

    def render(self):
        self.drawn += 1
        time.sleep(self.delay)
        misbehave(self.fault)
        frame = self.np_random.integers(256, size=(4, 6, 3), dtype=np.uint8)
        return frame if self.render_mode == "rgb_array" else "<b>\x1b[41mS\x1b[0m</b>"
