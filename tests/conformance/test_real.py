"""Real packages, remote and local."""

import gymnasium
import numpy as np
import pytest
import stable_retro
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv

import agentclient
from tests.exact import assert_same, assert_same_batches, assert_same_episodes
from tests.servers import Server

pytestmark = [
    pytest.mark.extended,
    pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning"),
]

RENDERED = {
    "Acrobot-v1": "rgb_array",
    "MountainCarContinuous-v0": None,
    "Blackjack-v1": None,
    "Taxi-v4": "ansi",
    "LunarLander-v3": "rgb_array",
    "Ant-v5": "rgb_array",
    "ale_py:ALE/Pong-v5": "rgb_array",
    "minigrid:MiniGrid-DoorKey-5x5-v0": "rgb_array",
    "gymnasium_robotics:PointMaze_UMaze-v3": None,
}
BUTTONS = [[], ["LEFT"], ["RIGHT", "B"]]


@pytest.fixture(scope="module")
def real():
    with Server(
        *(f"--env={spec}" for spec in [*RENDERED, "highway_env:merge-v1"]),
        *("--env", "atari=ALE/Pong-v5", "--preset", "atari"),
        *("--env", "cropped=ALE/Pong-v5", "--preset", "atari", "--preset-option", "skip=2"),
        *(f"--preset-option={each}" for each in ("crop=34,194,0,160", "size=40,48", "stack=2")),
        *(
            "--env",
            "raw=stable_retro:make",
            "--env-kwarg",
            "game=Airstriker-Genesis-v0",
            "--isolate",
        ),
        *("--env-kwarg", "render_mode=rgb_array"),
        *("--env", "retro=Airstriker-Genesis-v0", "--preset", "retro"),
        *("--preset-option", "buttons=NOOP, left, RIGHT+B"),
    ) as server:
        yield server


@pytest.fixture
def remote(real, transport, closing):
    def remote(name, **options):
        return closing(agentclient.make(real.address, env=name, transport=transport, **options))

    return remote


@pytest.mark.parametrize(("spec", "render_mode"), RENDERED.items())
def test_trajectories_and_frames_are_identical(remote, closing, spec, render_mode):
    local = closing(gymnasium.make(spec, render_mode=render_mode))
    env = remote(spec.rpartition(":")[2], render_mode=render_mode)
    assert_same_episodes(env, local, 250, render_every=render_mode and 250)


def test_airstriker_is_identical(remote, closing):
    local = closing(stable_retro.make("Airstriker-Genesis-v0", render_mode="rgb_array"))
    assert_same_episodes(remote("raw"), local, 200, render_every=200)


def test_two_mujoco_environments_in_one_worker_keep_their_own_frames(real, closing):
    options = {"env": "Ant-v5", "render_mode": "rgb_array", "workers": 1}
    envs = closing(agentclient.make_vec(real.address, 2, **options))
    envs.reset(seed=0), envs.render()
    envs.reset(seed=10)
    for seed, frame in enumerate(envs.render(), 10):
        with gymnasium.make("Ant-v5", render_mode="rgb_array") as alone:
            alone.reset(seed=seed - 10), alone.render()
            alone.reset(seed=seed)
            assert_same(frame, alone.render())


@pytest.mark.parametrize("env_id", ["Ant-v5", "Taxi-v4", "Blackjack-v1"])
def test_real_vectors_match(real, transport, closing, env_id):
    envs = closing(agentclient.make_vec(real.address, 3, env=env_id, transport=transport))
    assert_same_batches(envs, SyncVectorEnv([lambda: gymnasium.make(env_id)] * 3), 100)


class Highway(gymnasium.Wrapper):
    def reset(self, **options):
        observation, info = super().reset(**options)
        # They come from an unseeded sample, in which two local ones differ too.
        del info["action"], info["rewards"]
        return observation, info


def test_highway_is_identical_and_changes_its_spaces_at_reset(remote, closing):
    envs = Highway(remote("merge-v1")), Highway(closing(gymnasium.make("highway_env:merge-v1")))
    # Normalising, and simulating at the full rate, would be most of the work.
    kinematics = {"type": "Kinematics", "vehicles_count": 9, "normalize": False}
    config = {"observation": kinematics, "simulation_frequency": 3}
    assert_same(*(env.reset(seed=0, options={"config": config}) for env in envs))
    assert envs[0].observation_space.shape == (9, 5)
    assert_same_episodes(*envs, 60)


def test_the_atari_preset_is_gymnasiums_pipeline(remote, closing):
    local = wrappers.AtariPreprocessing(gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1))
    assert_same_episodes(remote("atari"), closing(wrappers.FrameStackObservation(local, 4)), 100)


def test_the_atari_preset_takes_options(remote):
    env = remote("cropped")
    _, before = env.reset(seed=0)
    observation, *_, after = env.step(0)
    assert observation.shape == (2, 40, 48)
    assert after["frame_number"] - before["frame_number"] == 2
    assert len(np.unique(observation[-1, 0])) <= 2  # The score is cut off.


def test_the_retro_preset_maps_buttons_and_isolates_emulators(real, remote, transport, closing):
    game = stable_retro.make(
        "Airstriker-Genesis-v0", render_mode=None, use_restricted_actions=stable_retro.Actions.ALL
    )
    held = [[int(name in combination) for name in game.buttons] for combination in BUTTONS]
    local = wrappers.TransformAction(closing(game), held.__getitem__, gymnasium.spaces.Discrete(3))
    local = wrappers.GrayscaleObservation(wrappers.MaxAndSkipObservation(local, 4))
    local = wrappers.FrameStackObservation(wrappers.ResizeObservation(local, (84, 84)), 4)
    assert_same_episodes(remote("retro"), local, 100)
    envs = closing(
        agentclient.make_vec(real.address, 2, env="retro", transport=transport, workers=1)
    )
    assert envs.reset()[0].shape == (2, 4, 84, 84)


@pytest.mark.parametrize(
    ("env", "options", "complaint"),
    [
        ("1942-Nes-v0", {}, "no ROM for '1942-Nes-v0'.*stable_retro.import"),
        ("Airstriker-Genesis-v0", {"buttons": [["FIRE"]]}, "no button 'FIRE'; it has B, A"),
        ("Airstriker-Genesis-v0", {"crop": (0, 999, 0, 9)}, "within the screen's 0,224,0,320"),
        ("Airstriker-Genesis-v0", {"stak": 2}, "no preset option 'stak'; there are skip"),
    ],
)
def test_a_preset_that_cannot_work_says_why(env, options, complaint):
    with pytest.raises(agentclient.ServerUnavailableError, match=complaint):
        agentclient.launch(env, preset="retro", preset_options=options)
