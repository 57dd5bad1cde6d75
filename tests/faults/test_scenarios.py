"""What a restart changes and keeps. Python's client and C++'s must give the same in each scenario.

Four Puppets share two workers, which restart at most twice in a row. The action 2 raises, and 3
exits. A result shows each episode's steps, with a "." where it terminates and a "!" where it is
truncated. `set` and `get` are of an attribute that refuses negative numbers, and `draw` is a step
that shows the first environment's random number. `crash` ends the first worker between steps.
"""

import subprocess

import numpy as np
import pytest

import agentclient
from tests.servers import STEPPER

FOUR_STEPS = [("step 0 0 0 0", f"{t} {t} {t} {t}") for t in range(1, 5)]
FAIL_AND_DRAW = [("restore", ""), ("step 2 0 0 0", "0! 0! 1 1"), ("draw 0 0 0 0", "DRAWN")]

SCENARIOS = {
    "a failure truncates the episodes of its worker alone": [
        ("step 0 0 0 0", "1 1 1 1"),
        ("step 0 3 0 0", "1! 1! 2 2"),
        ("step 0 0 0 0", "0 0 3 3"),
    ],
    "an episode that has ended is not truncated again": [
        *FOUR_STEPS,
        ("step 0 0 0 0", "5. 5. 5. 5."),
        ("crash", "EnvError"),
        ("step 0 0 0 0", "0 0 0 0"),
        ("step 0 0 0 0", "1 1 1 1"),
    ],
    "a setter that raises leaves the others their values": [
        ("set 2 2 2 2", ""),
        ("set 5 -1 -1 8", "EnvError"),
        ("get", "5 2 2 2"),
        ("step 3 0 3 0", "0! 0! 0! 0!"),
        ("get", "5 2 2 2"),
        ("set 6 7 8 -1", "EnvError"),
        ("step 0 0 0 0", "0 0 0 0"),
        ("step 3 0 3 0", "0! 0! 0! 0!"),
        ("get", "6 7 8 2"),
    ],
    "a dead worker leaves the others their values": [
        ("crash", "EnvError"),
        ("set 5 6 7 8", "EnvError"),
        ("step 0 0 3 0", "0! 0! 0! 0!"),
        ("get", "1 1 7 8"),
    ],
    "a snapshot holds the counts of failures and restarts": [("snapshot", ""), *FAIL_AND_DRAW * 4],
    "too many failures in a row end the run": [
        *[("step 2 0 0 0", "0! 0! 1 1"), ("step 0 0 0 0", "0 0 2 2")],
        *[("step 2 0 0 0", "0! 0! 3 3"), ("step 0 0 0 0", "0 0 4 4")],
        ("step 2 0 0 0", "EnvError"),
        ("step 0 0 0 0", "RefusedError"),
    ],
    "a reset drops results that were never received": [
        ("send 0 0 0 0", ""),
        ("step 0 0 0 0", "RefusedError"),
        ("reset", "0 0 0 0"),
        ("step 0 0 0 0", "1 1 1 1"),
    ],
}


def obey(envs, saved, verb, numbers):
    if verb in ("reset", "step"):
        found = (
            envs.step(np.array(numbers)) if numbers else (*envs.reset(seed=0)[:1], *[[0] * 4] * 3)
        )
        return [
            f"{t:g}{'.' * int(a)}{'!' * int(b)}" for (t, _), _, a, b in zip(*found[:4], strict=True)
        ]
    commands = {
        "send": lambda: envs.send(np.array(numbers)),
        "set": lambda: envs.set_attr("gain", numbers),
        "get": lambda: envs.get_attr("gain"),
        "call": lambda: envs.call("add", 1) and None,
        "crash": lambda: envs.call("crash_if", 0),
        "snapshot": lambda: saved.append(envs.snapshot()),
        "restore": lambda: envs.restore(saved[-1]),
        "draw": lambda: [int(1e6 * envs.step(np.array(numbers))[0][0, 1])],
    }
    return commands[verb]() or []


def in_python(address, commands, caplog):
    options = {"env": "Puppet", "workers": 2, "on_failure": "restart", "max_restarts": 2}
    lines, saved = [], []
    with agentclient.make_vec(address, 4, **options) as envs:
        for verb, *numbers in map(str.split, commands):
            try:
                lines.append(" ".join(map(str, obey(envs, saved, verb, [*map(int, numbers)]))))
            except agentclient.RemoteError as error:
                lines.append(
                    "EnvError" if isinstance(error, agentclient.EnvError) else "RefusedError"
                )
    return lines, caplog.text


def in_cpp(address, commands, caplog):
    script = "\n".join(commands)
    result = subprocess.run([STEPPER, address], input=script, capture_output=True, text=True)
    return [line.strip() for line in result.stdout.splitlines()], result.stderr


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_clients_follow_the_scenario(server, caplog, name):
    commands, expected = zip(("reset", "0 0 0 0"), *SCENARIOS[name], strict=True)
    python, cpp = (follow(server.address, commands, caplog)[0] for follow in (in_python, in_cpp))
    drawn = python[expected.index("DRAWN")] if "DRAWN" in expected else ""
    assert python == cpp == [each.replace("DRAWN", drawn) for each in expected]


@pytest.mark.parametrize("follow", [in_python, in_cpp])
def test_a_restart_after_a_call_names_the_method_once(server, caplog, follow):
    commands = ["reset", "get", "call", *["step 2 0 0 0", "step 0 0 0 0"] * 2]
    _, warnings = follow(server.address, commands, caplog)
    assert warnings.count("your calls of") == warnings.count("your calls of add") == 1
