"""A policy gradient in torch, whose actions the server's workers choose.

    envserver --env CartPole-v1 --policy mine=examples/own_learner.py:make_policy
    python examples/own_learner.py [UPDATES]

Only weights travel to the server, and a whole batch of steps comes back.
"""

import sys

import numpy as np

import agentclient

STEPS, GAMMA = 200, 0.98


def make_policy(weights):
    """The workers call this with what `rollout` was given. They need no torch for it."""

    def act(observations, generator):
        hidden = np.tanh(observations @ weights["0.weight"].T + weights["0.bias"])
        logits = hidden @ weights["2.weight"].T + weights["2.bias"]
        noise = 0 if generator is None else generator.gumbel(size=logits.shape)
        return (logits + noise).argmax(1)

    return act


def returns_of(steps):
    returns, running = np.zeros_like(steps.rewards), 0
    for at in reversed(range(len(steps))):
        running = returns[at] = steps.rewards[at] + GAMMA * running * ~steps.dones[at]
    return returns


def learn(envs, updates):
    import torch  # Only the learner needs it.

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    latest, _ = envs.reset(seed=0)
    for update in range(updates):
        steps = envs.rollout("mine", STEPS, seed=update, weights=network.state_dict())
        seen = np.concatenate([latest[None], steps.observations[:-1]])  # What each action saw.
        latest, returns = steps.observations[-1], returns_of(steps)
        advantages = torch.tensor(returns - returns.mean(1, keepdims=True))
        policy = torch.distributions.Categorical(logits=network(torch.tensor(seen)))
        optimizer.zero_grad()
        (-policy.log_prob(torch.tensor(steps.actions)) * advantages).mean().backward()
        optimizer.step()
        print(f"update {update}: the pole fell {steps.terminated.sum()} times", flush=True)


if __name__ == "__main__":
    with agentclient.make_vec(num_envs=8, autoreset_mode="SameStep") as envs:
        learn(envs, int(sys.argv[1]) if len(sys.argv) > 1 else 40)
