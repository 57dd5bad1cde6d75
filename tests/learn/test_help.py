"""What the learners' commands say about their own use."""

import re

import pytest

from tests.forked import run_learner
from tests.servers import assert_one_clear_error, output_of


@pytest.mark.parametrize(
    "command",
    [
        *(f"agentclient {each}" for each in ("train", "eval", "export", "plot", "bench", "info")),
        *(f"agentclient-cpp {each}" for each in ("train", "eval")),
    ],
)
def test_help_gives_every_flag_a_text_and_ends_with_examples(command):
    flags, examples = re.split(
        r"\n[Ee]xamples:\n", output_of(run_learner(*command.split(), "--help"))
    )
    assert all(line.startswith(f"  {command}") for line in examples.rstrip().splitlines())
    entries = re.findall(r"^  (-[\w-]+[\s,{].*(?:\n   .*)*)", flags, re.MULTILINE)
    assert entries
    assert [each for each in entries if not re.search(r"\s[A-Za-z][a-z]", each)] == []


@pytest.mark.parametrize(
    ("typed", "meant"), [("--lr", "--learning-rate"), ("--ent_coef", "--entropy-coef")]
)
def test_another_librarys_flag_leads_to_ours(learner, typed, meant):
    assert_one_clear_error(run_learner(learner.name, "train", typed, 0.1), f"did you mean {meant}?")
