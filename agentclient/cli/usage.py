"""What a command says about its own use: examples, and the flag that a user probably meant."""

from __future__ import annotations

import argparse
import textwrap
from typing import NoReturn

from envserver.text.commandline import Parser

_EXAMPLES = {
    "": [
        "train --env CartPole-v1 --out runs/first",
        "eval runs/first",
        "train --help",
    ],
    "train": [
        "train --env LunarLander-v3 --out runs/lander",
        "train --env Taxi-v4 --action-mask",
        "train --env maze.py:Maze --log-info is_success --eval-every 20000",
        "train --server 127.0.0.1:50051 --algo reinforce --steps 2e5",
        "train --resume runs/lander --steps 2e6",
    ],
    "eval": [
        "eval runs/lander --episodes 100",
        "eval runs/maze --env maze.py:Maze --best --video maze.mp4",
    ],
    "export": ["export runs/lander policy.onnx", "export runs/maze policy.onnx --best"],
    "plot": ["plot runs/lander", "plot runs/sweep-* --out sweep.png"],
    "replay": ["replay crash.envrec --debug", "replay crash.envrec --env ./libsim.so --gdb"],
    "bench": ["bench --env CartPole-v1", "bench --server 127.0.0.1:50051 --num-envs 64"],
    "info": ["info", "info --server 127.0.0.1:50051"],
}

# What SB3, CleanRL and common habit call our flags. Spelling alone would not lead from one to the
# other. cpp_client/app/flags.cc has the same table.
_OTHER_NAMES = {
    "--learning-rate": ["--lr"],
    "--anneal-learning-rate": ["--anneal-lr"],
    "--steps": ["--total-timesteps", "--timesteps", "--total-steps", "--n-timesteps"],
    "--rollout-steps": ["--n-steps", "--num-steps"],
    "--minibatch-size": ["--batch-size", "--num-minibatches"],
    "--epochs": ["--n-epochs", "--update-epochs"],
    "--num-envs": ["--n-envs"],
    "--gamma": ["--discount"],
    "--gae-lambda": ["--lambda", "--lam"],
    "--clip-range": ["--clip", "--clip-coef"],
    "--entropy-coef": ["--ent-coef"],
    "--value-coef": ["--vf-coef"],
    "--hidden": ["--net-arch", "--layers"],
    "--action-mask": ["--mask", "--masks"],
    "--eval-every": ["--eval-freq"],
    "--episodes": ["--n-eval-episodes", "--eval-episodes"],
    "--env": ["--env-id"],
    "--out": ["--output", "--log-dir", "--logdir"],
}


def examples(command: str) -> str:
    return "\n".join(["examples:", *(f"  agentclient {each}" for each in _EXAMPLES[command])])


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Examples keep their lines."""
        if text.startswith("examples:"):
            return textwrap.indent(text, indent)
        return super()._fill_text(text, width, indent)


class CommandParser(Parser):
    def __init__(self, command: str, about: str) -> None:
        super().__init__(
            prog=f"agentclient {command}",
            description=about,
            epilog=examples(command),
            formatter_class=_Formatter,
        )

    def error(self, message: str) -> NoReturn:
        known = {flag for action in self._actions for flag in action.option_strings}
        flags = (word.partition("=")[0] for word in self._words if word.startswith("--"))
        unknown = next((flag for flag in flags if flag not in known), "")
        for ours, others in _OTHER_NAMES.items():
            if ours in known and unknown.replace("_", "-") in others:
                advice = f"did you mean {ours}? (see {self.prog} --help)"
                self.exit(2, f"{self.prog}: error: there is no flag {unknown}; {advice}\n")
        super().error(message)
