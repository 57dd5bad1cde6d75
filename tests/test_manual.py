"""The manual's examples, as they stand on their pages."""

import re
import shlex
import subprocess

import gymnasium
import pytest

from tests.forked import run_forked
from tests.servers import ROOT, Server, output_of, run

pytestmark = pytest.mark.extended

DEFAULT_ADDRESS = "127.0.0.1:50051"


def examples_of(page, folder):
    """Each block's language and text. One that begins with a file's name is saved as that file."""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", text):
            (folder / named[1]).write_text(text)
        else:
            yield language, text


def run_program(text, folder):
    # As for `python example.py`, which would import torch anew.
    (folder / "example.py").write_text(f"import sys; sys.path.insert(0, '')\n{text}")
    return output_of(run_forked(folder / "example.py", cwd=folder))


def test_the_readmes_example_runs_as_pasted(tmp_path):
    (example,) = [text for kind, text in examples_of("README.md", tmp_path) if kind == "python"]
    output_of(run("python", input=example, cwd=tmp_path))


@pytest.mark.parametrize(
    "page",
    [
        *("migrating", "python", "serving", "debugging", "snapshots", "many-steps"),
        *("multi-agent", "asyncio", "evaluation", "cpp"),
    ],
)
def test_a_pages_python_examples_run_one_after_another(tmp_path, page):
    examples = examples_of(f"docs/{page}.md", tmp_path)
    run_program("\n".join(text for kind, text in examples if kind == "python"), tmp_path)


def test_the_training_pages_examples_run_with_fewer_steps(tmp_path):
    *examples, last = (
        e for kind, e in examples_of("docs/training.md", tmp_path) if kind == "python"
    )
    examples = [each for each in examples if "sb3_contrib" not in each]  # test_examples.py has it.
    export = (
        "import sys, agentclient.cli\n"
        "sys.argv[1:] = ['export', str(summary['run_dir']), 'policy.onnx']\n"
        "agentclient.cli.main()"
    )
    program = "\n".join([*examples, export, last, "print(actions.shape)"])
    assert run_program(program.replace("50_000", "200"), tmp_path).endswith("(4,)\n")


def test_the_example_of_several_servers_runs_with_real_addresses(tmp_path, server):
    example = next(e for kind, e in examples_of("docs/scaling.md", tmp_path) if kind == "python")
    with Server("--env=CartPole-v1") as other:
        for name, real in ("a.example:50051", server.address), ("b.example:50051", other.address):
            example = example.replace(name, real)
        program = f"import agentclient\n{example}print(len({{*envs.addresses}}))"
        assert run_program(program, tmp_path) == "2\n"


def test_the_tutorial_leads_from_a_file_to_an_exported_policy(tmp_path):
    """Only the port differs from the page. Installing and the viewer have tests of their own."""
    (_, install), (_, serve), *steps = examples_of("docs/tutorial.md", tmp_path)
    assert install.startswith("pip ") and serve.startswith("envserver ")
    said = ""
    with Server(*shlex.split(serve)[1:], cwd=tmp_path) as server:
        for language, text in steps:
            text = text.replace(DEFAULT_ADDRESS, server.address)
            if language == "python":
                said += run_program(text, tmp_path)
            elif not text.startswith("envviewer "):
                said += output_of(run_forked(*shlex.split(text), cwd=tmp_path))
    promised = re.search(r"This prints `(.*?)`", (ROOT / "docs/tutorial.md").read_text())[1]
    assert promised in said
    x, y = map(float, said.splitlines()[-1].strip("[]").split())
    assert x > 0 > y


def run_node_client(address):
    command = ["node", ROOT / "examples/node/client.js", address]
    return subprocess.run(command, capture_output=True, text=True, timeout=170)


def test_the_node_client_gets_the_returns_of_local_environments(server):
    def play(seed):
        env, total, ended = gymnasium.make("CartPole-v1"), 0, False
        observation, _ = env.reset(seed=seed)
        while not ended:
            observation, reward, *flags, _ = env.step(int(sum(observation[2:].tolist()) > 0))
            total, ended = total + reward, any(flags)
        return f"{total:.0f}"

    assert output_of(run_node_client(server.address)).split()[1:] == [*map(play, range(4))]


def test_the_node_client_says_in_one_line_that_there_is_no_server(vacant):
    result = run_node_client(vacant)
    assert result.returncode == 1
    assert re.fullmatch(r"error: .*UNAVAILABLE.*\n", result.stderr)
