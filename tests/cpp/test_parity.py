"""Given the same weights and batch, the C++ agent does what the Python learner does."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from agentclient.learn.algorithms.returns import discounted_returns
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.runs.storage import load_policy, save_policy
from agentclient.learn.settings import resolve
from agentclient.learn.training.loop import make_learner
from tests.servers import ROOT

ENVS, STEPS = 3, 12
IMAGE = spaces.Box(0, 255, (40, 36, 3), np.uint8)
FEEL = spaces.Tuple([spaces.Box(0, 3, (2,)), spaces.MultiDiscrete([2, 3])])
SPACES = {
    "MLP, categorical": (spaces.Box(-5, 9, (4,)), spaces.Discrete(3, start=1)),
    "one-hot, Gaussian": (spaces.Discrete(4, start=-1), spaces.Box(-1, np.inf, (2,))),
    "CNN, Bernoulli": (IMAGE, spaces.MultiBinary(3)),
    "combined, multi-categorical": (
        spaces.Dict(see=IMAGE, feel=FEEL),
        spaces.MultiDiscrete([2, 3]),
    ),
}
MASKS = [[1, 1, 0, 1, 1], [0, 1, 1, 1, 1], [1, 1, 1, 0, 1]]  # For the last of these.


class Tape(gymnasium.vector.VectorWrapper):
    """Keeps what the Python collector saw, to play it again to the C++ agent."""

    def reset(self, **options):
        observations, infos = super().reset(**options)
        self.observations, self.results = [observations], []
        return observations, infos

    def step(self, actions):
        observations, *results = super().step(actions)
        self.observations.append(observations)
        self.results.append(results)
        return observations, *results


def assert_close(got, expected):
    np.testing.assert_allclose(np.ravel(got), np.ravel(expected), rtol=1e-5, atol=1e-5)


@pytest.fixture
def learn_in_both(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "build/cpp/python/tests")
    import replaying  # nativerl's vector agent, with two more methods. `make test` builds it.

    def learn_in_both(name, mode, **chosen):
        """Returns the C++ agent's report, and Python's rollout and learner as it was before."""
        chosen |= {"entropy_coef": 0.01, "hidden": [16], "device": "cpu", "threads": 1}
        labels = ["pixels"] if name.startswith(("CNN", "combined")) else []
        settings = resolve(labels, chosen | {"num_envs": ENVS, "normalize_observations": True})
        python, unchanged = (make_learner(settings, *SPACES[name]) for _ in range(2))
        for learner in (python, unchanged):
            learner.policy.observation_moments.mean += 0.5
            learner.policy.observation_moments.count += 9
        save_policy(tmp_path / "before", python.policy)
        cpp = replaying.ReplayingAgent(*SPACES[name], ENVS, normalize_observations=True, **chosen)
        cpp.load(tmp_path / "before")

        infos = [{"action_mask": np.array(each)} for each in MASKS if settings.action_mask]
        maker = script(observation_space=SPACES[name][0], action_space=SPACES[name][1], infos=infos)
        tape = Tape(SyncVectorEnv([maker] * ENVS, autoreset_mode=mode))
        collector = Collector(tape, python.policy, python.generator, seed=0, steps=0)
        rollout = collector.steps_each(STEPS)
        for observations, sent, results in zip(
            tape.observations, collector._record.sent, tape.results, strict=False
        ):
            masks = [] if sent.masks is None else sent.masks.ravel().astype(int).tolist()
            cpp.replay(observations, sent.actions, masks)
            cpp.update(*results)
        reported = cpp.learn_now(tape.observations[-1])
        statistics = python.learn(rollout, remaining=1)

        for loss in {"policy_loss", "value_loss"} & statistics.keys():
            assert_close(reported[loss], statistics[loss])
        cpp.save(tmp_path / "after")
        after, before = load_policy(tmp_path / "after").state_dict(), unchanged.policy.state_dict()
        for key, expected in python.policy.state_dict().items():
            assert_close(after[key], expected)
        assert not torch.equal(after["actor.0.weight"], before["actor.0.weight"])
        return reported, rollout, unchanged

    return learn_in_both


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("name", SPACES)
def test_ppo_agrees_in_outputs_advantages_losses_and_one_adam_step(learn_in_both, name, mode):
    reported, rollout, learner = learn_in_both(name, mode, epochs=1)
    samples = learner.samples(rollout)
    assert_close(reported["advantages"], samples.advantages)
    assert_close(reported["outputs"], learner.losses(samples, 0.2).outputs.detach())


@pytest.mark.parametrize("algo", ["ppo", "reinforce"])
def test_they_agree_with_action_masks(learn_in_both, algo):
    name = "combined, multi-categorical"
    _, rollout, _ = learn_in_both(
        name, AutoresetMode.NEXT_STEP, algo=algo, epochs=1, action_mask=True
    )
    assert not rollout.masks.all()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("name", ["MLP, categorical", "one-hot, Gaussian"])
def test_ppo_still_agrees_in_closed_form_and_once_ratios_are_clipped(
    learn_in_both, name, activation
):
    chosen = {"epochs": 6, "learning_rate": 0.01, "clip_range": 0.02, "activation": activation}
    reported, *_ = learn_in_both(name, AutoresetMode.SAME_STEP, **chosen)
    assert reported["policy_loss"] < -1e-4  # It is 0 while every ratio is 1.


@pytest.mark.parametrize("name", ["MLP, categorical", "one-hot, Gaussian"])
def test_reinforce_agrees(learn_in_both, name):
    reported, rollout, _ = learn_in_both(name, AutoresetMode.SAME_STEP, algo="reinforce")
    assert_close(
        reported["advantages"][0], discounted_returns(rollout.rewards, rollout.cut, 0.99)[0]
    )
