"""A recording takes a moment to another session, and comes with every failure."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import agentclient
from agentclient import Recording, RecordingError, ReplayError
from envserver.recordings import digests, files
from envserver.worker.recording.writer import BYTES_EACH
from tests.exact import assert_same
from tests.recordings.envs import Fragile

STORED = Path(__file__).with_name("format-1.envrec")


def play(env, steps):
    for _ in range(steps):
        result = env.step(env.action_space.sample())
        if not hasattr(type(env), "send") and any(result[2:4]):
            env.reset()


def assert_go_on_alike(one, other, steps=12):
    for _ in range(steps):
        action = one.action_space.sample()
        assert_same(other.step(action), result := one.step(action))
        if any(result[2:4]):
            assert_same(other.reset(), one.reset())


def test_a_file_takes_options_attributes_and_calls_to_another_session(make, tmp_path):
    env = make("Drifter")
    env.set_attr("wind", 0.5)
    env.reset(seed=3, options={"start": 2})
    env.step(np.ones(2))  # No float32, so it has no place in the frame.
    env.call("push", 4)
    steps = env.step_many(np.ones((3, 2), np.float32))
    env.recording().save(tmp_path / "moment.envrec")

    recording, other = Recording.load(tmp_path / "moment.envrec"), make("Drifter")
    assert (len(recording), recording.seed, recording.failure) == (4, 3, None)
    assert [each.dtype for each in recording.actions] == ["float64", *["float32"] * 3]
    observation, info = other.replay(recording)
    assert_same(observation["x"], steps.observations["x"][-1])
    assert info == {"steps": 4}
    assert_go_on_alike(env, other)


def test_a_late_episode_needs_no_seed_and_not_the_whole_past(server, closing):
    env, other = (closing(agentclient.make(server.address, env="Drifter")) for _ in range(2))
    env.reset(seed=0)
    env.set_attr("wind", 0.25)
    play(env, 6500)
    recording = env.recording()
    assert len(recording) < 4100
    assert recording.seed is None
    other.replay(recording)
    assert_go_on_alike(env, other)
    assert len(other.recording()) < 4200


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("name", ["CartPole-v1", "library"])
def test_a_vector_moves_to_one_with_other_workers(server, closing, name, mode):
    envs, others = (
        closing(agentclient.make_vec(server.address, 3, env=name, workers=n, autoreset_mode=mode))
        for n in (1, 2)
    )
    envs.reset(seed=1)
    for count in (7, 5000):
        envs.step_many([envs.action_space.sample() for _ in range(count)])
        others.replay([envs.recording(index) for index in range(3)])
        actions = [envs.action_space.sample() for _ in range(30)]
        assert_same(others.step_many(actions).observations, envs.step_many(actions).observations)


def test_a_replay_that_differs_names_the_first_step_that_did(make):
    env, other = make("CartPole-v1"), make("CartPole-v1")
    env.reset(seed=0)
    env.step_many([0, 1, 0])
    env.set_attr("unwrapped.tau", 0.02)
    env.step(0)
    recording = env.recording()
    other.set_attr("unwrapped.tau", 0.03)
    with pytest.raises(ReplayError, match="step 0 gave another observation") as caught:
        other.replay(recording)
    assert caught.value.step == 0
    assert_same(other.replay(recording, steps=0), env.reset(seed=0))


def test_snapshots_and_clones_keep_their_own_recordings(make, closing):
    env = make("CartPole-v1")
    env.reset(seed=0)
    env.step(0)
    snapshot, clone = env.snapshot(), closing(env.clone())
    env.reset(seed=1)
    env.restore(snapshot)
    env.step(1)
    clone.step_many([0, 0])
    assert (env.recording().actions, clone.recording().actions) == ([0, 1], [0, 0, 0])


@pytest.mark.parametrize(
    ("fault", "kind", "number"),
    [
        ("raise", agentclient.EnvRaisedError, None),
        ("crash", agentclient.EnvCrashedError, signal.SIGSEGV),
        ("hang", agentclient.EnvTimeoutError, None),
    ],
)
def test_a_failure_has_its_recording_and_its_stack(make, make_vec, fault, kind, number):
    options = {"env_kwargs": {"fault": fault}, "timeout": 3}
    envs = make_vec("Fragile", 3, workers=1, **options)
    envs.reset(seed=10)
    with pytest.raises(kind) as caught:
        envs.step_many([[0, 1, 0]] * 9)
    error, recording = caught.value, caught.value.recording
    assert (error.signal, recording.env_index, recording.seed) == (number, 1, 11)
    assert recording.actions == [1] * 5
    assert error.remote_traceback.count('envs.py", line') == 1
    env = make("Fragile", **options)
    assert env.replay(recording, steps=4)[0][0] == 4
    if fault != "hang":
        with pytest.raises(kind):
            env.replay(recording)


def test_an_exception_that_was_survived_is_survived_again(make):
    env = make("Fragile")
    env.reset(seed=0)
    with pytest.raises(agentclient.EnvRaisedError):
        env.step_many([1] * 5)
    observation, *_ = env.step(0)
    assert_same(make("Fragile").replay(env.recording())[0], observation)


def test_a_drop_in_records_too_but_saves_no_object(closing, tmp_path):
    envs = closing(agentclient.AsyncVectorEnv([Fragile] * 2))
    envs.reset(seed=0)
    envs.step([0, 1])
    assert envs.recording(1).actions == [1]
    envs.set_attr("goal", Path("somewhere"))
    with pytest.raises(RecordingError, match="not plain data"):
        envs.recording(1).save(tmp_path / "a.envrec")
    (tmp_path / "a.envrec").write_bytes(files.to_bytes(envs.recording(1)._message))
    with pytest.raises(RecordingError, match="not plain data"):
        Recording.load(tmp_path / "a.envrec")


class Wide(gymnasium.Env):
    observation_space, action_space = (
        gymnasium.spaces.Discrete(1),
        gymnasium.spaces.Box(0, 1, (25_000,)),
    )

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


def test_the_journal_of_a_librarys_short_episodes_stays_small(server, closing):
    envs = closing(agentclient.make_vec(server.address, 64, env="library", workers=1))
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(1000)]
    for _ in range(12):
        envs.step_many(actions, observations="last")
    spill = envs._driver.workers[0].link._link.descriptors[1]
    assert os.fstat(spill).st_blocks * 512 < 12 * 2**20
    assert len(envs.recording(63)) > 0


def test_an_episode_past_the_bound_is_dropped_and_the_next_is_recorded(closing):
    envs = closing(agentclient.AsyncVectorEnv([Wide]))
    envs.reset()
    play(envs, 1000)
    spill = envs._session._host.session.link.descriptors[1]
    assert os.fstat(spill).st_blocks * 512 <= 2 * BYTES_EACH
    with pytest.raises(agentclient.RefusedError, match="outgrown the limit"):
        envs.recording(0)
    envs.reset()
    play(envs, 2)
    assert len(envs.recording(0)) == 2


def test_a_file_of_format_1_opens_and_replays(server, closing):
    recording = Recording.load(STORED)
    assert (recording.env, recording.seed, recording.actions) == ("Fragile", 11, [1] * 5)
    with pytest.raises(agentclient.EnvRaisedError, match="five in a row"):
        closing(agentclient.make(server.address, env="Fragile")).replay(recording)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:-3], "is damaged"),
        (lambda data: b"", "is not a recording"),
        (lambda data: data.replace(b"recording 1", b"recording 2"), "has format 2"),
        (lambda data: data + bytes(files.MAX_BYTES), "the limit"),
    ],
)
def test_a_bad_file_is_refused_in_words(tmp_path, change, words):
    (path := tmp_path / "bad.envrec").write_bytes(change(STORED.read_bytes()))
    with pytest.raises(RecordingError, match=words):
        Recording.load(path)


@pytest.mark.parametrize("size", [2049, 488 * 7, 28_224])
def test_the_core_folds_as_python_does_and_one_bit_changes_a_checksum(size):
    data = bytearray(np.random.default_rng(0).bytes(size))
    assert digests._fold_in_use(data) == digests._fold(data)
    before = digests.checksum([data])
    for at in (0, size // 2, size - 1):
        data[at] ^= 1
        assert digests.checksum([data]) != before
        data[at] ^= 1
