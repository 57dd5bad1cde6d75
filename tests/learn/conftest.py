import pytest

from tests.forked import run_learner
from tests.servers import ROOT, Server

OFFERS = {
    "throttle": ["Throttle"],
    "buggy": ["Buggy"],
    "nan-reward": ["Spike", "number=nan"],
    "nan-observation": ["Spike", "number=nan", "observed=True"],
    "huge-reward": ["Spike", "number=3e38"],
    "two-aims": ["TwoAims"],
    "info": ["Doors"],
    "observation": ["Doors", "source=observation", "counts=(2,4)"],
    "method": ["Doors", "source=method", "counts=(4,3)"],
    "jammed": ["Doors", "source=jammed"],
    "unlocked": ["Doors", "source=none"],
}


@pytest.fixture(scope="session")
def tasks(folder):
    flags = []
    for name, (task, *pairs) in OFFERS.items():
        flags += [f"--env={name}={ROOT}/tests/learn/tasks.py:{task}"]
        flags += [f"--env-kwarg={pair}" for pair in pairs]
    flags += [f"--env=brittle={ROOT}/tests/learn/tasks.py:Brittle"]
    flags += [f"--env-kwarg=broken={folder / 'broken'}"]
    flags += [f"--env=corridor={ROOT}/tests/learn/tasks.py:Corridor", "--env-kwarg=pay=10"]
    flags += [f"--allow-kwarg={name}" for name in ("length", "width", "name")]
    with Server(*flags) as started:
        yield started


class Learner:
    """One language's commands, on the server of `tasks`."""

    # An update takes 16 steps.
    BRIEF = {"num_envs": 2, "workers": 1, "rollout_steps": 8, "epochs": 2, "hidden": 4}
    BRIEF |= {"steps": 32, "eval_episodes": 0}

    def __init__(self, name, address):
        self.name, self._address = name, address

    def arguments(self, env, out, *flags, **settings):
        settings = self.BRIEF | settings | {"server": self._address, "env": env, "out": out}
        return ["train", *flags, *(f"--{k.replace('_', '-')}={v}" for k, v in settings.items())]

    def train(self, env, out, *flags, **settings):
        return run_learner(self.name, *self.arguments(env, out, *flags, **settings))

    def resume(self, run, *flags):
        return self._run("train", "--resume", run, *flags)

    def eval(self, run, *flags):
        return self._run("eval", run, *flags)

    def _run(self, *arguments):
        return run_learner(self.name, *arguments, "--server", self._address)


@pytest.fixture(scope="session", params=["agentclient", "agentclient-cpp"], ids=["python", "cpp"])
def learner(request, tasks):
    return Learner(request.param, tasks.address)


@pytest.fixture(scope="session")
def other_learner(learner, tasks):
    (name,) = {"agentclient", "agentclient-cpp"} - {learner.name}
    return Learner(name, tasks.address)
