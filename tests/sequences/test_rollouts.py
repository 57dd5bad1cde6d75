"""Policies that run in the workers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import agentclient
from agentclient import sb3
from agentclient.learn.settings import Settings
from agentclient.learn.training.loop import make_learner
from agentclient.transport.worker import pack
from envserver.link.turns import SEQUENCE
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import OTHER_PYTHONS_OBJECTS
from tests import fakes
from tests.exact import assert_same
from tests.learn.tasks import Doors
from tests.sequences import policies
from tests.sequences.checks import assert_same_transitions
from tests.servers import Server, run

WEIGHTS = {"w": np.array([0.1, 0.2, 1.0, 1.0], np.float32)}
POLICIES = [f"--policy={name}={policies.__file__}:{name}" for name in ("linear", "constant")]


def trained(envs, **settings):
    """A policy whose weights and normaliser are large enough to matter."""
    spaces = envs.single_observation_space, envs.single_action_space
    policy = make_learner(Settings(**settings), *spaces).policy
    policy.actor[-1].weight.data *= 100
    policy.observation_moments.mean += 0.01
    policy.observation_moments.variance /= 9
    return agentclient.TrainedPolicy(policy)


def roll_out(envs, policy, steps=40, **options):
    with envs:
        envs.reset(seed=2)
        return envs.rollout(policy, steps, **options)


@pytest.fixture(scope="module")
def offering():
    with Server("--env=CartPole-v1", *POLICIES) as started:
        yield started


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Native"])
def test_a_rollout_equals_step_many_of_its_actions(make_vec, env):
    envs, other = make_vec(env, 4), make_vec(env, 4)
    steps = roll_out(envs, trained(envs), 150, seed=0)
    other.reset(seed=2)
    assert_same_transitions(steps, other.step_many(steps.actions))
    assert all(other.action_space.contains(each) for each in steps.actions)


@pytest.mark.parametrize(("observe", "act"), fakes.QUIZZES)
def test_deterministic_actions_are_those_of_predict(quizzes, observe, act):
    with agentclient.make_vec(quizzes.address, 3, env=f"{observe}-{act}", workers=2) as envs:
        policy, (first, _) = trained(envs), envs.reset(seed=0)
        if policy._policy.images:
            with pytest.raises(agentclient.RunError, match="images"):
                envs.rollout(policy, 1)
        else:
            steps = envs.rollout(policy, 1, deterministic=True)
            np.testing.assert_allclose(steps.actions[0], policy.predict_batch(first), atol=1e-5)


@pytest.mark.parametrize("hidden", [[64, 64], [256, 256]])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_workers_servers_and_transport_change_nothing(server, env, hidden):
    def opened(addresses=server.address, **options):
        return agentclient.make_vec(addresses, 5, env=env, **options)

    policy = trained(envs := opened(workers=1), hidden=hidden)
    expected = roll_out(envs, policy, seed=7)
    with Server(f"--env={env}") as second:
        both = [server.address, second.address]
        for envs in (opened(workers=5, transport="grpc"), opened(both, transport="tcp")):
            assert_same_transitions(roll_out(envs, policy, seed=7), expected)
    for seed in (8, None):
        assert (roll_out(opened(), policy, seed=seed).actions != expected.actions).any()


def test_a_single_environment_plays_to_its_episodes_end(make, make_vec):
    policy = trained(envs := make_vec("CartPole-v1", 1))
    alone, batched = (roll_out(each, policy, 500, seed=1) for each in (make("CartPole-v1"), envs))
    assert alone.dones.tolist() == [False] * (len(alone) - 1) + [True]
    assert_same(alone.actions, batched.actions[: len(alone), 0])
    assert_same(alone.observations, batched.observations[: len(alone), 0])


def test_a_clone_and_a_restored_vector_act_on_their_own_observations(make, make_vec, closing):
    policy, env = trained(envs := make_vec("Pendulum-v1", 2)), make("Pendulum-v1")
    env.reset(seed=0), envs.reset(seed=0)
    clone, snapshot = closing(env.clone()), envs.snapshot()
    assert_same_transitions(*(each.rollout(policy, 9, seed=0) for each in (env, clone)))
    first = envs.rollout(policy, 9, seed=0)
    envs.restore(snapshot)
    assert_same_transitions(envs.rollout(policy, 9, seed=0), first)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_masks_apply_wherever_they_come_from(source, mode):
    makers = [lambda: Doors(source, (4, 2))] * 3
    envs = agentclient.AsyncVectorEnv(makers, autoreset_mode=mode, workers=2)
    steps = roll_out(envs, trained(envs, action_mask=True))  # A locked door would raise.
    assert len(np.unique(steps.actions[..., 0])) == 4


def test_a_policy_for_other_spaces_is_refused(make_vec):
    policy, envs = trained(make_vec("CartPole-v1", 1)), make_vec("Pendulum-v1", 2)
    envs.reset()
    with pytest.raises(agentclient.RunError, match="trained on other observations"):
        envs.rollout(policy, 1)
    with pytest.raises(agentclient.RefusedError, match="does not fit"):
        envs.rollout(policy._policy.network(), 1)
    assert len(envs.rollout(trained(envs), 3)) == 3


def test_an_offered_policy_acts_by_the_clients_weights(offering, transport):
    def opened(workers):
        return agentclient.make_vec(offering.address, 3, workers=workers, transport=transport)

    steps = roll_out(opened(2), "linear", weights=WEIGHTS, deterministic=True)
    assert_same(steps.actions[1:], (steps.observations[:-1] @ WEIGHTS["w"] > 0).astype(np.int64))
    sampled = [roll_out(opened(each), "linear", weights=WEIGHTS, seed=4) for each in (1, 3)]
    assert_same_transitions(*sampled)
    assert (sampled[0].actions != steps.actions).any()


def test_launch_takes_the_function_itself():
    offers = {"left": lambda weights: lambda observations: [weights]}
    with agentclient.launch("CartPole-v1", policies=offers) as server:
        steps = roll_out(agentclient.make_vec(server.address, 2), "left", 3, weights=1)
    assert steps.actions.tolist() == [[1, 1]] * 3


@pytest.mark.parametrize(
    ("policy", "options", "why"),
    [
        ("absent", {}, "no policy 'absent'. It offers linear, constant"),
        (lambda observations: [0], {}, "runs no client's code"),
        ("linear", {"weights": print}, "cannot send the weights"),
        ("constant", {"weights": None}, "the policy failed: TypeError"),
        ("constant", {"weights": [0]}, r"actions of shape \(1,\), not int64 of shape \(\)"),
        ("linear", {"weights": WEIGHTS, "seed": -1}, "a seed is"),
    ],
)
def test_a_policy_that_cannot_start_moves_nothing(offering, policy, options, why):
    with agentclient.make_vec(offering.address, 2, on_failure="restart") as envs:
        envs.reset()
        with pytest.raises(agentclient.RefusedError, match=why):
            envs.rollout(policy, 5, **options)
        envs.step([0, 0])
        assert envs.restarts == 0


def test_a_policy_that_fails_midway_names_its_step(offering):
    with agentclient.make_vec(offering.address, 1, on_failure="restart") as envs:
        envs.reset()
        with pytest.raises(agentclient.RefusedError, match=r"at step 2 .* failed: IndexError"):
            envs.rollout("constant", 5, weights=[[0], [1]])
        with pytest.raises(agentclient.RefusedError, match="needs a reset"):
            envs.step([0])


def test_a_server_unpickles_no_policy_whatever_its_client_sends(offering, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with agentclient.make(offering.address) as env:
        env.reset()
        request = pb.Sequence(steps=1, callable=pack(OTHER_PYTHONS_OBJECTS, Marker(), "it"))
        with pytest.raises(agentclient.RefusedError):
            env._driver.worker.exchange(SEQUENCE, request.SerializeToString())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flag", "why"),
    [("mine", "takes NAME=SPEC"), ("mine=act", "module:function"), ("mine=os:nope", "no 'nope'")],
)
def test_a_mistaken_flag_stops_the_server_at_its_start(flag, why):
    result = run("envserver", "--env=CartPole-v1", "--port=0", f"--policy={flag}")
    assert result.returncode
    assert why in result.stderr


def test_a_drop_in_takes_any_callable_and_its_actions_keep_their_dtype(closing):
    def policy(observations):
        return observations[:, 2:] / np.float64(-3)

    makers = [lambda: gymnasium.make("Pendulum-v1")] * 3
    steps = roll_out(agentclient.AsyncVectorEnv(makers), lambda batch: policy(batch).astype(float))
    local = gymnasium.vector.SyncVectorEnv(makers)
    observations, _ = local.reset(seed=2)
    for expected in steps.observations:
        observations, *_ = local.step(policy(observations).astype(float))
        assert_same(observations, expected)
    envs = closing(sb3.SubprocVecEnv(makers, "fork"))
    first = envs.reset()
    assert_same(envs.rollout(policy, 2).actions[0], policy(first))


def test_a_callable_gets_nested_batches_and_text(script):
    text = spaces.Text(5)
    maker = script(
        observation_space=spaces.Dict(say=text, at=spaces.Discrete(3)),
        action_space=spaces.Tuple([text, spaces.Discrete(3)]),
        echo=True,
        length=9,
    )
    envs = agentclient.AsyncVectorEnv([maker] * 3, workers=2)
    steps = roll_out(envs, lambda batch: (batch["say"], batch["at"]), 4)
    assert_same(steps.actions[2], (steps.observations["say"][1], steps.observations["at"][1]))
    assert steps.info_of(2, 1)["given"][0][0] == steps.observations["say"][1][1]


def test_a_scripts_function_sees_its_globals_as_they_are_now(tmp_path):
    (tmp_path / "script.py").write_text("""
import agentclient, gymnasium
side = 0
def policy(observations):
    return [side]
envs = agentclient.AsyncVectorEnv([lambda: gymnasium.make("CartPole-v1")])
envs.reset()
side = 1
print(envs.rollout(policy, 2).actions.tolist())""")
    assert run("python", tmp_path / "script.py").stdout == "[[1], [1]]\n"
