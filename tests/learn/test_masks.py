"""Action masks. The Doors raise at an action that their mask forbids."""

import numpy as np
import pytest
from gymnasium import spaces

import agentclient
from envserver.policy.masks import read_masks
from tests.learn.stored import summary
from tests.servers import assert_one_clear_error, output_of


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("info", []),
        ("observation", ["--algo=reinforce"]),
        ("method", ["--first-ready", "--no-eval-deterministic"]),
    ],
)
def test_no_forbidden_action_is_taken_in_training_or_evaluation(
    learner, other_learner, tmp_path, source, flags
):
    settings = {"steps": 300, "workers": 2, "eval_episodes": 9, "on_failure": "raise"}
    result = learner.train(source, tmp_path, "--action-mask", *flags, **settings)
    assert (result.returncode, result.stderr) == (0, "")
    assert summary(tmp_path)["evaluation"]["episodes"] == 9
    assert output_of(other_learner.eval(tmp_path)).startswith("mean return")


@pytest.mark.parametrize("source", ["info", "method"])
def test_without_the_flag_one_line_suggests_it(learner, tmp_path, source):
    result = learner.train(source, tmp_path, on_failure="raise")
    assert result.stderr.count("add --action-mask") == 1


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ("jammed", "action_masks() of environment 0 allows no action"),
        ("unlocked", "--action-mask needs a mask"),
        ("throttle", "for Discrete and MultiDiscrete"),
    ],
)
def test_a_mask_that_cannot_be_used_is_a_clear_error(learner, tmp_path, env, complaint):
    assert_one_clear_error(learner.train(env, tmp_path, "--action-mask"), complaint)


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        ([1, 0, 1], "has 3 flags, but there are 5 choices"),
        ([1, 0, 0.5, 0, 1], "holds 0.5"),
        (None, "is missing"),
        (([1, 0], [0, 0, 0]), "allows no choice for element 1"),
    ],
)
def test_a_malformed_mask_is_refused(mask, complaint):
    with pytest.raises(agentclient.RunError, match=complaint):
        read_masks([mask], [2, 3], lambda _: "the mask")


def test_a_loaded_policy_takes_a_mask_and_warns_without_one(tasks, tmp_path):
    settings = {"action_mask": True, "steps": 8, "eval_episodes": 0}
    agentclient.train("info", server=tasks.address, out=tmp_path, **settings)
    policy, masks = agentclient.load(tmp_path), np.eye(4, dtype=np.int8)
    assert [policy.predict([0], False, action_mask=each) for each in masks] == [2, 3, 4, 5]
    assert policy.predict_batch(np.zeros((4, 1)), action_mask=masks).tolist() == [2, 3, 4, 5]
    with pytest.warns(UserWarning, match="trained with action masks"):
        assert policy.predict([0]) in spaces.Discrete(4, start=2)
