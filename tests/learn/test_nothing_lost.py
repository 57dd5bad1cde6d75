"""A run loses no file and no result to a crash, a plot, a failed resume or a spreadsheet."""

import json

import pytest
import torch
from gymnasium import spaces

import agentclient
from agentclient.learn.networks.architecture import Architecture
from agentclient.learn.training.loop import choose_device
from envserver.policy.spaces import describe_inputs, describe_output
from tests.learn.stored import rows, summary
from tests.servers import assert_one_clear_error, assert_succeeds, output_of

EVALUATED = {"eval_every": 16, "eval_episodes": 2}


def files_of(run):
    return {each.name: each.read_bytes() for each in run.iterdir() if each.name != "failures"}


def test_a_crash_in_an_evaluation_costs_one_episode(learner, other_learner, tmp_path):
    assert_succeeds(learner.train("brittle", tmp_path, eval_episodes=7))
    evaluation = summary(tmp_path)["evaluation"]
    assert (evaluation["episodes"], evaluation["mean_return"]) == (5, 2)
    first, second = evaluation["failed"]
    assert (second["seed"] - first["seed"], "exit code 3" in first["cause"]) == (3, True)
    shown = output_of(other_learner.eval(tmp_path, "--episodes", 7, "--seed", 10))
    assert "over 5 episodes" in shown
    assert "failed seeds 12 15" in shown


def test_odd_infos_leave_the_summary_json_and_the_header_text(learner, other_learner, tmp_path):
    keys = ["--log-info", "nearest", "--log-info", "a;=1+1"]
    result = learner.train("brittle", tmp_path, *keys, **EVALUATED)
    assert_succeeds(result)
    assert "cannot draw" not in result.stderr
    found = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert (
        found["info"]["nearest"] == found["evaluation"]["info"]["nearest"] == pytest.approx(1e308)
    )
    tables = [tmp_path / "episodes.csv", tmp_path / "evaluations.csv"]
    for table in tables:
        table.write_text(table.read_text().replace(";'=", ";="))  # As release 0.2.0 wrote it.
    assert_succeeds(other_learner.resume(tmp_path, "--steps", 96))
    assert all("a;'=1+1" in rows(tmp_path, table.name)[0] for table in tables)


def test_a_picture_that_cannot_be_written_ends_no_run(tasks, tmp_path):
    def obstruct(progress):
        (progress.run_dir / "curve.png").mkdir()
        return True

    options = {"server": tasks.address, "out": tmp_path, "rollout_steps": 2, "callback": obstruct}
    assert agentclient.train("throttle", **options)["evaluation"]["episodes"] > 0


def test_a_resume_that_fails_leaves_every_file_as_it_was(learner, tmp_path, folder):
    learner.train("brittle", tmp_path, **EVALUATED)
    before = files_of(tmp_path)
    (folder / "broken").touch()
    try:
        assert learner.resume(tmp_path, "--steps", 96, "--max-restarts", 1).returncode == 1
    finally:
        (folder / "broken").unlink()
    assert files_of(tmp_path) == before


def test_tables_that_a_spreadsheet_has_saved_are_read_or_named(learner, tmp_path):
    learner.train("throttle", tmp_path, **EVALUATED)
    table, episodes = tmp_path / "evaluations.csv", tmp_path / "episodes.csv"
    text, scores = table.read_text(), rows(tmp_path, table.name)
    for file, saved in [
        (table, text.replace(",", ";").encode()),
        (table, text.encode("utf-16")),
        (table, text[: text.rindex(",")].encode()),
        (table, text.replace("\n", ",note\n").encode()),
        (table, b""),
        (episodes, episodes.read_bytes().replace(b"\n", b",note\n")),
    ]:
        whole = file.read_bytes()
        file.write_bytes(saved)
        before = files_of(tmp_path)
        assert_one_clear_error(learner.resume(tmp_path, "--steps", 48), file.name)
        assert files_of(tmp_path) == before
        file.write_bytes(whole)
    quoted = text.replace("step", '"step"').replace("\n", "\r\n").rstrip()
    table.write_bytes(quoted.encode("utf-8-sig"))
    assert_succeeds(learner.resume(tmp_path, "--steps", 48))
    assert rows(tmp_path, table.name)[:2] == scores


@pytest.mark.parametrize("text", ["", "\ufeff# Nothing yet.\r\n"])
def test_an_empty_config_gets_a_message(learner, tmp_path, text):
    (tmp_path / "empty.toml").write_text(text)
    result = learner.train("throttle", tmp_path / "run", config=tmp_path / "empty.toml")
    assert_one_clear_error(result, "empty.toml holds no setting")


@pytest.mark.parametrize(("shape", "device"), [((4,), "cpu"), ((84, 84, 3), "cuda")])
def test_only_images_get_a_gpu_by_default(monkeypatch, shape, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    inputs = describe_inputs(spaces.Box(0, 255, shape, "uint8"))
    output = describe_output(spaces.Discrete(2))
    architecture = Architecture.model_construct(inputs=inputs, output=output)
    assert choose_device("auto", architecture).type == device
