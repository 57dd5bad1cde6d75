"""Infos at the episodes' ends, evaluations on the way, and the best policy."""

import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import agentclient
from tests.learn.stored import rows, summary, weights
from tests.servers import assert_one_clear_error, assert_succeeds, output_of


def test_an_info_reaches_the_table_the_progress_line_and_the_evaluation(
    learner, other_learner, tmp_path
):
    keys = ["--log-info", "is_success", "--log-info", "house.doors", "--log-info", "absent"]
    result = learner.train("info", tmp_path, "--action-mask", *keys, steps=48, eval_episodes=4)
    table = [(float(each["is_success"]), float(each["house.doors"])) for each in rows(tmp_path)]
    assert table == [(0, 4), (0, 4), (1, 4), (1, 4)] * 4
    means = {"is_success": 0.5, "house.doors": 4, "absent": None}
    assert summary(tmp_path)["info"] == summary(tmp_path)["evaluation"]["info"] == means
    assert "is_success 0.5  house.doors 4  absent -" in result.stdout
    assert result.stderr.count("without a number for 'absent'") == 1
    assert "is_success 0.5, house.doors 4" in output_of(other_learner.eval(tmp_path))
    if learner.name == "agentclient":
        events = EventAccumulator(str(tmp_path)).Reload()
        for group in ("episodes", "evaluation"):
            assert events.Scalars(f"{group}/is_success")[-1].value == 0.5
    assert_succeeds(other_learner.resume(tmp_path, "--steps", 60))
    assert [each["absent"] for each in rows(tmp_path)] == [""] * 20


def test_evaluations_leave_the_training_as_it_was_and_keep_the_best_policy(
    learner, other_learner, tmp_path
):
    watched, alone = tmp_path / "watched", tmp_path / "alone"
    flags, settings = ["--no-eval-deterministic"], {"steps": 80, "learning_rate": 0.05}
    learner.train("throttle", watched, *flags, eval_every=16, eval_episodes=3, **settings)
    learner.train("throttle", alone, *flags, **settings)
    assert (weights(watched), rows(watched)) == (weights(alone), rows(alone))
    scores = {int(x["step"]): float(x["mean_return"]) for x in rows(watched, "evaluations.csv")}
    assert list(scores) == [16, 32, 48, 64, 80]
    best = max(scores, key=scores.get)
    assert summary(watched)["best"] == {"steps": best, "mean_return": scores[best]}
    assert_one_clear_error(other_learner.eval(alone, "--best"), "--eval-every")


def test_the_best_policy_outlasts_worse_ones_and_a_callback_has_the_present_one(
    learner, tasks, tmp_path
):
    actions = {}

    def callback(progress):
        actions[progress.steps] = progress.policy.predict([1]).item()
        assert progress.steps == 160 or progress.evaluation["mean_return"] == pytest.approx(
            200 * actions[progress.steps]
        )

    # So large a rate makes some updates worse.
    settings = {"steps": 160, "num_envs": 2, "rollout_steps": 8, "epochs": 1, "learning_rate": 0.5}
    settings |= {"eval_every": 16, "eval_episodes": 1, "callback": callback}
    agentclient.train("throttle", server=tasks.address, out=tmp_path, **settings)
    assert agentclient.load(tmp_path).predict([1]) == actions[160]
    assert agentclient.load(tmp_path, best=True).predict([1]) == max(actions.values())
    shown = re.search(r"mean return (\S+)", output_of(learner.eval(tmp_path, "--best")))[1]
    assert float(shown) == pytest.approx(200 * max(actions.values()), abs=0.06)


def test_loading_a_run_from_its_own_callback_warns(tasks, tmp_path):
    def callback(progress):
        with pytest.warns(UserWarning, match=r"progress\.policy"):
            return agentclient.load(progress.run_dir) is not None

    agentclient.train(
        "throttle", server=tasks.address, out=tmp_path, rollout_steps=2, callback=callback
    )
