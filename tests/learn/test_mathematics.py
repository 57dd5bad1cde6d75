"""Returns, advantages, losses and distributions, against values worked out by hand or by SB3."""

import copy
import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from torch import distributions

from agentclient.learn.algorithms.closed_form import closed_form, has_closed_form
from agentclient.learn.algorithms.losses import clipped_loss, reinforce_loss
from agentclient.learn.algorithms.optimizer import Adam
from agentclient.learn.algorithms.ppo import Samples
from agentclient.learn.algorithms.returns import advantages, discounted_returns
from agentclient.learn.networks.heads import make_head
from agentclient.learn.networks.moments import Moments
from agentclient.learn.settings import Settings
from agentclient.learn.training.loop import make_learner
from envserver.link.kernel import kernel
from envserver.policy.spaces import describe_output
from tests.learn.tasks import Doors


def flags(text):
    return np.array([each == "x" for each in text])


def test_returns_are_discounted_within_an_episode_only():
    returns = discounted_returns(np.array([1.0, 2, 4, 8, 16]), flags("..x.x"), 0.5)
    assert returns.tolist() == [1 + 1 + 1, 2 + 2, 4, 8 + 8, 16]


@pytest.mark.parametrize(
    ("terminated", "expected"),
    [
        # δ = 1 + 4/2 − 2 = 1;  2 + 8/2 − 4 = 2 at the time limit;  3 + 6/2 − 1 = 5.
        ("...", [1 + 2 / 4, 2, 5]),
        # Terminated, the second is 2 − 4 = −2.
        (".x.", [1 - 2 / 4, -2, 5]),
    ],
)
def test_advantages_bootstrap_at_a_time_limit_but_not_at_termination(terminated, expected):
    rewards, values, next_values = np.array([[1.0, 2, 3], [2, 4, 1], [4, 8, 6]])
    found = advantages(rewards, values, next_values, flags(terminated), flags(".xx"), 0.5, 0.5)
    assert found.tolist() == expected


def test_the_reinforce_loss_weighs_log_probabilities_by_standardised_returns():
    # The returns 1, 3, 5 standardise to −1, 0, 1.
    loss = reinforce_loss(torch.tensor([-1.0, -2, -4]), torch.tensor([1.0, 3, 5]), episodes=2)
    assert loss.item() == pytest.approx(-(1 + 0 - 4) / 2)


@pytest.mark.parametrize(
    ("ratios", "expected", "gradient"),
    [
        ([0.5, 1, 1.5], -(-0.8 + 1.2) / 3, [0, 0, 0]),  # Both have gone far enough the right way.
        ([1.5, 1, 0.5], -(-1.5 + 0.5) / 3, [1.5 / 3, 0, -0.5 / 3]),  # The wrong way is not clipped.
    ],
)
def test_the_clipped_loss_is_pessimistic(ratios, expected, gradient):
    log_probs = torch.tensor(ratios).log().requires_grad_()
    loss = clipped_loss(log_probs, torch.zeros(3), torch.tensor([1.0, 3, 5]), 0.2)
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert log_probs.grad.tolist() == pytest.approx(gradient)


def test_moments_of_batches_are_those_of_all_their_rows():
    rows = torch.randn(50, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 9
    moments = Moments(3)
    for batch in rows.split([1, 30, 19]):
        moments.update(batch)
    torch.testing.assert_close(
        (moments.variance, moments.mean), torch.var_mean(rows, 0, correction=0)
    )


@pytest.mark.parametrize(
    ("space", "parts"),
    [
        (spaces.Discrete(5), lambda x: [distributions.Categorical(logits=x)]),
        (
            spaces.MultiDiscrete([2, 3]),
            lambda x: [distributions.Categorical(logits=y) for y in x.split([2, 3], 1)],
        ),
        (spaces.MultiBinary(5), lambda x: [distributions.Bernoulli(logits=y) for y in x.T]),
        (spaces.Box(-1, 1, (5,)), lambda x: [distributions.Normal(y, math.exp(-0.5)) for y in x.T]),
    ],
    ids=["Discrete", "MultiDiscrete", "MultiBinary", "Box"],
)
@torch.no_grad()
def test_each_head_is_the_distribution_that_it_claims(space, parts):
    head = make_head(describe_output(space))
    for parameter in head.parameters():
        parameter.fill_(-0.5)
    outputs = torch.tensor([0.5, -1, 0, 2, 1]).expand(40_000, 5)
    chooser = head.chooser()
    noise = chooser.noise(40_000, np.random.default_rng(0))
    actions = torch.from_numpy(chooser.choose(outputs.numpy(), noise, None))
    scores = head.score(outputs, actions)
    torch.testing.assert_close(
        scores, sum(d.log_prob(a) for d, a in zip(parts(outputs), actions.T, strict=True))
    )
    torch.testing.assert_close(head.entropy(outputs), sum(d.entropy() for d in parts(outputs)))
    # Only true samples have a mean surprise equal to the entropy.
    assert -scores.mean().item() == pytest.approx(head.entropy(outputs)[0].item(), abs=0.02)
    assert all(space.contains(each) for each in chooser.for_env(actions[:100].numpy()))


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", (4,), (4, 3)], ids=str)
def test_ppos_loss_and_gradients_are_sb3s_on_the_same_batch(task):
    """With masks, they are those of sb3-contrib's MaskablePPO."""
    masked = isinstance(task, tuple)
    env = Doors("method", task) if masked else gymnasium.make(task)
    if isinstance(env.action_space, spaces.Discrete):
        env.action_space.start = 0  # SB3 knows no other.
    theirs = (MaskablePPO if masked else PPO)(
        "MlpPolicy",
        env,
        0.0,
        n_steps=64,
        batch_size=64,
        n_epochs=1,
        ent_coef=0.01,
        max_grad_norm=1e9,
        seed=0,
        device="cpu",
    )
    theirs.learn(64)
    with torch.no_grad():  # Away from the policy that acted, so that some ratios are clipped.
        for parameter in theirs.policy.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    theirs.set_logger(Logger(None, []))
    theirs.train()
    logged, net = theirs.logger.name_to_value, theirs.policy
    assert 0 < logged["train/clip_fraction"] < 1

    settings = Settings(entropy_coef=0.01, action_mask=masked, device="cpu")
    ours = make_learner(settings, env.observation_space, env.action_space)
    networks = (
        net.mlp_extractor.policy_net,
        net.action_net,
        net.mlp_extractor.value_net,
        net.value_net,
    )
    their_parameters = [
        *net.parameters(recurse=False),
        *(p for m in networks for p in m.parameters()),
    ]
    pairs = list(zip(ours.policy.parameters(), their_parameters, strict=True))
    for mine, other in pairs:
        mine.data.copy_(other)
    batch = next(theirs.rollout_buffer.get())
    actions = batch.actions if task == "Pendulum-v1" else batch.actions.long()
    masks = batch.action_masks.bool() if masked else None
    columns = actions, batch.old_log_prob, batch.advantages, batch.returns, masks
    losses = ours.losses(Samples([batch.observations], None, *columns), 0.2)
    losses.total.backward()

    assert losses.total.item() == pytest.approx(logged["train/loss"], rel=1e-5)
    assert losses.policy.item() == pytest.approx(logged["train/policy_gradient_loss"], abs=1e-6)
    for mine, other in pairs:
        torch.testing.assert_close(mine.grad, other.grad, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("count", [1, 50])
@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.Box(-1, 1, (2,))], ids=repr)
@pytest.mark.parametrize(
    ("hidden", "activation"),
    [([8, 5], "tanh"), ([8], "relu"), ([], "tanh"), ([99, 99], "tanh")],  # The last is NumPy's.
)
def test_the_closed_form_gives_autograds_gradient_on_any_cores(
    hidden, activation, space, count, monkeypatch
):
    settings = Settings(
        hidden=hidden, activation=activation, init="uniform", log_std=-0.3, entropy_coef=0.1
    ).model_copy(update={"device": "cpu"})
    learner = make_learner(settings, spaces.Box(-9, 9, (4,)), space)
    policy, generator = learner.policy, learner.generator
    observations = torch.randn(count, 4, generator=generator)
    outputs = policy.actor(observations).detach()
    chooser = policy.head.chooser()
    noise = chooser.noise(count, np.random.default_rng(0))
    actions = torch.tensor(chooser.choose(outputs.numpy(), noise, None))
    shifts, estimates, returns = torch.randn(3, count, generator=generator)
    old = policy.head.score(outputs, actions).detach() + 0.3 * shifts  # Half are out of range.
    samples = Samples([observations], None, actions, old, estimates, returns)
    expected = torch.autograd.grad(learner.losses(samples, 0.2).total, list(policy.parameters()))
    assert has_closed_form(policy)
    found = []
    for cores in (1, 2):
        monkeypatch.setattr(kernel, "usable_cpus", lambda cores=cores: cores)
        gradient = closed_form(policy, settings, samples.columns(), 0.2).gradient
        found += [gradient(np.arange(count)) for _ in range(20)]
    assert len({each.tobytes() for each in found}) == 1
    torch.testing.assert_close(
        torch.from_numpy(found[0]), torch.cat([each.flatten() for each in expected])
    )


@pytest.mark.parametrize("max_norm", [0.5, 1e9])
def test_adam_and_its_clipping_are_torchs(max_norm):
    torch.manual_seed(0)
    theirs, inputs = torch.nn.Linear(3, 2), torch.randn(5, 3)
    ours, reference = copy.deepcopy(theirs), torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    adam = Adam(ours.named_parameters(), 1e-5, max_norm)
    adam.learning_rate = 0.1
    for _ in range(10):
        adam.descend(ours(inputs).square().sum())
        reference.zero_grad()
        theirs(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    for part, expected in reference.state[theirs.weight].items():
        torch.testing.assert_close(adam.state()[f"weight.{part}"], expected)
