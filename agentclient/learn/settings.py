"""A run's settings: defaults, then presets, then a config file, then flags."""

from __future__ import annotations

import difflib
import importlib.resources
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, TypeVar

import tomlkit
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from agentclient.errors import RunError

Count = Annotated[int, Field(gt=0, lt=2**63)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Hidden = Annotated[list[Annotated[int, Field(gt=0, le=16384)]], Field(max_length=32)]


def _check_info_keys(keys: list[str]) -> list[str]:
    """They head columns of CSV files, where nothing may need quotes or look like a formula."""
    for key in keys:
        if not re.fullmatch(r'[^\x00-\x20\x7f,"=+@-][^\x00-\x1f\x7f,"]*', key):
            raise ValueError(
                "a key cannot be empty, hold a comma, a quote or a control character, or start "
                "with a space, =, +, - or @"
            )
    return list(dict.fromkeys(keys))


InfoKeys = Annotated[list[str], Field(max_length=32), AfterValidator(_check_info_keys)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class Settings(Strict):
    """Each field is a key of a config file, a flag, and a keyword of `agentclient.train`."""

    algo: Literal["ppo", "reinforce"] = Field("ppo", description="the algorithm")
    recipe: Literal["tuned", "classic"] = Field(
        "tuned", description="classic is textbook REINFORCE"
    )
    seed: int = Field(0, ge=0, lt=2**63, description="seeds the environments and the learner")
    steps: Count = Field(1_000_000, description="transitions to train for")
    stop_at_threshold: bool = Field(
        False, description="stop once 100 episodes average the environment's reward threshold"
    )
    num_envs: Count = Field(8, description="environments stepped together")
    first_ready: bool = Field(False, description="serve whichever environments answer first")
    action_mask: bool = Field(False, description="choose only actions that the task's mask allows")
    log_info: InfoKeys = Field([], description="record this info at each episode's end; may repeat")

    rollout_steps: Count = Field(256, description="PPO: steps per environment between updates")
    minibatch_size: Count = Field(256, description="PPO: transitions per gradient step")
    epochs: Count = Field(10, description="PPO: passes over each rollout")
    gamma: Fraction = Field(0.99, description="the discount")
    gae_lambda: Fraction = Field(0.95, description="PPO: λ of the advantage estimate")
    clip_range: Positive = Field(0.2, description="PPO: how far a probability ratio may leave 1")
    anneal_clip_range: bool = Field(False, description="PPO: shrink the range linearly to 0")
    value_coef: NotNegative = Field(0.5, description="PPO: weight of the squared value error")
    entropy_coef: NotNegative = Field(0.0, description="weight of the entropy bonus")
    learning_rate: Positive = Field(5e-4, description="Adam's step size")
    anneal_learning_rate: bool = Field(True, description="shrink the rate linearly to 0")
    adam_epsilon: Positive = Field(1e-5, description="Adam's ε")
    max_grad_norm: NotNegative = Field(0.5, description="clip the gradient to this; 0 for never")
    normalize_observations: bool = Field(True, description="scale them by running moments")
    normalize_rewards: bool = Field(True, description="PPO: scale them by the returns' spread")
    clip_rewards: bool = Field(False, description="learn from each reward's sign alone")

    hidden: Hidden = Field([64, 64], description="sizes of the hidden layers")
    activation: Literal["tanh", "relu"] = Field("tanh", description="the hidden layers' function")
    dropout: float = Field(0.0, ge=0, lt=1, description="share of the actor's hidden units to drop")
    init: Literal["orthogonal", "uniform"] = Field("orthogonal", description="how weights start")
    log_std: float = Field(0.0, description="a Gaussian policy's first log standard deviation")

    device: str = Field("auto", description="cpu, cuda, cuda:N, or auto, which gives images a GPU")
    threads: int = Field(1, ge=0, le=1024, description="torch's CPU threads; 0 for torch's choice")
    checkpoint_seconds: Positive = Field(60.0, description="time between checkpoints")
    eval_every: int = Field(
        0, ge=0, description="steps between evaluations, which keep the best policy; 0 for none"
    )
    eval_episodes: int = Field(20, ge=0, description="episodes of each evaluation")
    eval_deterministic: bool = Field(True, description="evaluate the likeliest action")


def resolve(labels: list[str], chosen: Mapping[str, Any]) -> Settings:
    """The presets that match any of an environment's `labels`, with `chosen` over them."""
    basis = validate(Settings, chosen, "the settings")
    if basis.recipe == "classic" and basis.algo != "reinforce":
        raise RunError("the classic recipe is REINFORCE's; add --algo reinforce")
    labels = ["classic"] if basis.recipe == "classic" else [*labels, "any"]
    presets = importlib.resources.files("agentclient.learn").joinpath("presets.toml")
    merged: dict[str, Any] = {}
    for preset in tomlkit.parse(presets.read_text(encoding="utf-8")).unwrap()[basis.algo]:
        patterns = preset.pop("match")
        if any(fnmatchcase(label, pattern) for label in labels for pattern in patterns):
            merged |= preset
    return validate(Settings, merged | dict(chosen), "the settings")


M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], given: Any, where: str) -> M:
    """Raises a RunError that names the first bad key, and suggests one for an unknown key."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.lower(), model.model_fields, n=1, cutoff=0.5)
        suggestion = f"; did you mean {close[0]}?" if close else ""
        raise RunError(f"{where}: unknown key {key!r}{suggestion}")
    why = problem["msg"].lower().removeprefix("value error, ")
    raise RunError(f"{where}: {key} = {problem['input']!r:.80}: {why}")
