"""`agentclient export`, `predict_batch`, and `agentclient plot` for several runs."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

import agentclient
from agentclient.learn.inference.exporting import export_policy
from agentclient.learn.inference.trained_policy import TrainedPolicy
from agentclient.learn.settings import Settings
from agentclient.learn.training.loop import make_learner
from tests.forked import run_forked
from tests.servers import ROOT, output_of

STORED = ROOT / "tests/learn/format-1"
IMAGE = spaces.Box(0, 255, (40, 36, 3), np.uint8)
POLICIES = {
    "vector": (spaces.Box(-99, 99, (2, 3)), spaces.Box(-0.3, np.inf, (2,))),
    "one-hot": (spaces.MultiDiscrete([3, 4], start=[1, -1]), spaces.Discrete(5, start=-2)),
    "buttons": (spaces.MultiBinary(6), spaces.MultiBinary(9)),
    "choices": (spaces.Box(-9, 9, (5,)), spaces.MultiDiscrete([4, 3])),
    "image": (IMAGE, spaces.Box(-9, 9, (2,))),
    "frames": (spaces.Box(0, 255, (2, 36, 40), np.uint8), spaces.Box(-9, 9, (3,))),
    "Dict": (
        spaces.Dict(see=IMAGE, cue=spaces.Discrete(3), arm=spaces.Dict(angle=spaces.Box(0, 5))),
        spaces.Box(-9, 9, (2,)),
    ),
}


def random_policy(observation_space, action_space, **settings):
    settings = Settings(device="cpu", **settings)
    policy = make_learner(settings, observation_space, action_space).policy
    policy.observation_moments.mean += 3
    policy.observation_moments.variance *= 4
    with torch.no_grad():
        policy.actor[-1].weight *= 100
        for each in policy.parameters():
            each += 0.1 * (each.ndim == 1)  # Biases start at 0, where leaving one out would pass.
    return policy


def feed(observations, name=""):
    if not isinstance(observations, dict):
        is_flags = observations.dtype == np.int8
        return {name or "observation": observations.astype("f") if is_flags else observations}
    parts = (feed(value, f"{name}.{key}".lstrip(".")) for key, value in observations.items())
    return {key: value for part in parts for key, value in part.items()}


@pytest.mark.parametrize("name", POLICIES)
def test_the_model_and_predict_batch_give_predicts_actions_for_any_batch_size(name, tmp_path):
    observation_space, action_space = POLICIES[name]
    policy = random_policy(observation_space, action_space)
    export_policy(policy, tmp_path / "policy.onnx")
    model, trained = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), TrainedPolicy(policy)
    for count in (1, 17):
        (batched := batch_space(observation_space, count)).seed(0)
        singles = list(iterate(batched, observations := batched.sample()))
        expected = np.array([trained.predict(each) for each in singles])
        for found in (
            model.run(None, feed(observations))[0],
            trained.predict_batch(observations),
            trained.predict_batch(singles),
        ):
            np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    assert len(np.unique(expected, axis=0)) > 1


def test_the_model_of_a_masked_policy_takes_a_mask(tmp_path):
    policy = random_policy(spaces.Box(0, 1, (2,)), spaces.Discrete(3), action_mask=True)
    export_policy(policy, tmp_path / "policy.onnx")
    inputs = {"observation": np.ones((3, 2), np.float32), "action_mask": np.eye(3, dtype=bool)}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    assert actions.tolist() == [0, 1, 2]


def test_the_command_exports_a_run_and_names_the_inputs(tmp_path):
    shown = output_of(run_forked("agentclient", "export", STORED, tmp_path / "policy.onnx"))
    assert "input 'observation': float32 [batch, 3]" in shown
    observations = np.array([[1, 0, -0.5]], np.float32)
    model = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    (actions,) = model.run(["action"], {"observation": observations})
    assert actions == pytest.approx(agentclient.load(STORED).predict_batch(observations), abs=1e-6)


def test_plot_joins_the_seeds_of_one_setting(tmp_path):
    changes = {"a": ("", ""), "b": ("seed = 0", "seed = 1"), "c": ("gamma = 0.95", "gamma = 0.5")}
    for name, change in changes.items():
        config = shutil.copytree(STORED, tmp_path / name) / "config.toml"
        config.write_text(config.read_text().replace(*change))
    shown = output_of(run_forked("agentclient", "plot", *changes, cwd=tmp_path))
    assert shown.splitlines() == [
        "curves.png",
        "  gamma=0.95: -1,027 (2 runs, -1,027 to -1,027)",
        "  gamma=0.5: -1,027",
    ]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
