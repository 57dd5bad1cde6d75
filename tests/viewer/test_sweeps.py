"""The lines and labels that the viewer and `agentclient plot` share."""

import os
import shutil

import numpy as np

from agentclient.sweeps.lines import compare
from agentclient.sweeps.results import read_results
from tests.servers import ROOT
from tests.viewer.sweeps import write_ending, write_run


def compare_all(folder):
    return compare([read_results(each.name, each) for each in sorted(folder.iterdir())])


def test_a_line_ends_at_the_mean_of_its_runs_scores_and_not_at_its_longest_run(tmp_path):
    for seed, episodes in enumerate([30, 48, 50]):
        run = write_run(tmp_path / str(seed), 10 * seed, episodes, seed=seed, steps=9000)
        write_ending(run, 100 * episodes + 70, "threshold")
    steps, (line,) = compare_all(tmp_path)
    assert {*line.curve.mean[steps >= 100]} == {10} and steps[-1] == 5070
    assert ([each.item() for each in line.end], line.remark) == ([10, 0, 20], "")


def test_seeds_that_all_still_train_are_read_at_one_step_that_is_named(tmp_path):
    for seed, episodes in enumerate([3, 48, 50]):
        write_run(tmp_path / str(seed), lambda step: step, episodes, seed=seed, steps=9000)
    _, (line,) = compare_all(tmp_path)
    assert line.end.lowest == line.end.highest == np.arange(100, 4900, 100).mean()
    assert line.remark == "still training, at step 4,800; left out: 1 still training"


def test_a_run_whose_learner_was_killed_counts_as_stopped(tmp_path):
    for file in write_run(tmp_path, 1, steps=9000).iterdir():
        os.utime(file, (1e9, 1e9))
    assert read_results("", tmp_path).state == "stopped early"


def test_labels_hold_only_what_tells_the_lines_apart(tmp_path):
    changes = {"gamma": 0.5, "epochs": 3, "dropout": 0.1, "hidden": [8, 8]}
    write_run(tmp_path / "base", 1)
    for key, value in changes.items():
        write_run(tmp_path / key, 1, **{key: value})
    assert [line.label for line in compare_all(tmp_path).lines] == [
        "epochs=10 gamma=0.95 as in base",
        *("dropout=0.1", "epochs=3", "gamma=0.5", "hidden=[8,8]"),
    ]


def test_runs_of_both_formats_are_seeds_of_one_setting(tmp_path):
    for name in ("format-1", "format-2"):
        shutil.copytree(ROOT / "tests/learn" / name, tmp_path / name)
    (line,) = compare_all(tmp_path).lines
    assert (line.label, line.count) == ("Pendulum-v1", 2)
