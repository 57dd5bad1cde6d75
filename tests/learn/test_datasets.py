"""`agentclient eval --record`, where not all is as Minari expects."""

import gymnasium
import minari
import numpy as np
import pytest

from agentclient.learn.inference.datasets import Dataset
from tests.learn.tasks import Throttle


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def played(env):
    dataset = Dataset(env.observation_space, env.action_space, "throttle/ppo-v0")
    dataset.begin(0, env.reset(seed=0)[0], env.render)
    for action in np.ones((2, 1), np.float32):
        dataset.step(0, action, env.step(action), env.render)
    return dataset


def test_a_client_that_lacks_the_simulator_still_gets_the_dataset(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Elsewhere-v0", "no_such_simulator:Env")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    played(Throttle()).save(spec.id, "ppo", [0])
    dataset = minari.load_dataset("throttle/ppo-v0")
    assert (dataset.env_spec.id, dataset[0].rewards.tolist()) == (spec.id, [100, 100])


def test_images_are_stored_unchanged():
    image = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    space = gymnasium.spaces.Box(0, 255, image.shape, np.uint8)
    played(gymnasium.wrappers.TransformObservation(Throttle(), lambda _: image, space)).save(
        None, "ppo", [0]
    )
    assert (minari.load_dataset("throttle/ppo-v0")[0].observations == image).all()


def test_a_save_that_fails_does_not_block_the_next():
    spoilt = gymnasium.wrappers.TransformObservation(Throttle(), lambda _: object(), None)
    with pytest.raises(TypeError):
        played(spoilt).save(None, "ppo", [0])
    played(Throttle()).save(None, "ppo", [0])
