"""What a training tells of its environments' exceptions."""

import pytest

import agentclient
from tests.learn.stored import summary
from tests.servers import assert_succeeds


def test_each_distinct_traceback_is_shown_once_and_kept(learner, tmp_path):
    result = learner.train("buggy", tmp_path, steps=96, num_envs=1, learning_rate=1e-9)
    assert_succeeds(result)
    assert summary(tmp_path)["restarts"] > 20  # So both errors occur, but once in a million runs.
    for text in (result.stderr, (tmp_path / "tracebacks.txt").read_text()):
        assert text.count("Traceback (most recent call last)") == 2
        assert text.count("return {}[float(action[0])]") == 1
        assert text.count("raise ValueError(float(action[0]))") == 1


def test_on_failure_raise_stops_at_the_first_with_its_traceback(learner, tmp_path):
    result = learner.train("buggy", tmp_path, on_failure="raise")
    assert result.returncode == 1
    assert (summary(tmp_path)["restarts"], summary(tmp_path)["stopped_by"]) == (0, "error")
    for text in (result.stderr, (tmp_path / "tracebacks.txt").read_text()):
        assert text.count("Traceback (most recent call last)") == 1
        assert 'tasks.py", line' in text


def test_a_program_gets_the_error_itself(tasks, tmp_path):
    with pytest.raises(agentclient.EnvRaisedError, match=r"tasks\.py"):
        agentclient.train("buggy", server=tasks.address, out=tmp_path, on_failure="raise")
    assert "tasks.py" in (tmp_path / "tracebacks.txt").read_text()


def test_vector_rewards_are_refused(learner, tmp_path):
    result = learner.train("two-aims", tmp_path, max_restarts=0)
    assert result.returncode == 1
    assert "a reward that is not one number" in result.stderr.splitlines()[-1]
