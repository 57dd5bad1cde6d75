"""Describes the public interface of whichever release is imported, as JSON can hold it."""

import argparse
import dataclasses
import inspect
import runpy
import sys
import typing
from unittest import mock

import agentclient
import agentclient.sb3
import envserver.scene

COMMANDS = ["envserver", "agentclient"]
COMMANDS += [f"agentclient {name}" for name in ("train", "eval", "plot", "export", "bench", "info")]

# Users construct these. Other classes come from a function, and their constructors are private.
CONSTRUCTED = {"agentclient.Tls", "agentclient.sb3.RemoteVecEnv"}
CONSTRUCTED |= {"agentclient.AsyncVectorEnv", "agentclient.sb3.SubprocVecEnv"}
CONSTRUCTED |= {f"envserver.scene.{name}" for name in ("Camera", "Element", "Mesh", "Operation")}


def public_objects():
    for name in [*agentclient.__all__, "train", "Progress", "load", "TrainedPolicy"]:
        yield f"agentclient.{name}", getattr(agentclient, name)
    for module in (agentclient.sb3, agentclient.cluster, envserver.scene):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    yield "agentclient.launch()", typing.get_type_hints(agentclient.launch)["return"]


def is_ours(value):
    return value.__module__.partition(".")[0] in ("agentclient", "envserver")


def public_bases(kind):
    return [
        base
        for base in kind.__mro__[1:]
        if not is_ours(base) or base.__name__ in agentclient.__all__
    ]


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def names():
    """Each name with its parameters, or with None if users do not call it."""
    found = {}
    for name, value in public_objects():
        is_called = inspect.isfunction(value) or name in CONSTRUCTED
        found[name] = parameters(value) if is_called else None
        if not inspect.isclass(value):
            continue
        found |= {f"{name} is a {base.__name__}": None for base in public_bases(value)}
        if dataclasses.is_dataclass(value):
            found |= {f"{name}.{field.name}": None for field in dataclasses.fields(value)}
        for member in dir(value):
            owner = next(base for base in value.__mro__ if member in vars(base))
            if member[0] != "_" and is_ours(owner):
                method = getattr(value, member)
                found[f"{name}.{member}"] = (
                    parameters(method) if inspect.isfunction(method) else None
                )
    return found


class _Help(BaseException):
    """Carries a command's parser out of its --help."""


def flags():
    def show(parser, file=None):
        raise _Help(parser)

    found = {}
    for command in COMMANDS:
        package, *words = command.split()
        try:
            with (
                mock.patch.object(argparse.ArgumentParser, "print_help", show),
                mock.patch.object(sys, "argv", [package, *words, "--help"]),
            ):
                runpy.run_module(package, run_name="__main__")
        except _Help as shown:
            actions = shown.args[0]._actions
        for action in actions:
            if action.help == argparse.SUPPRESS:  # One process of a release passes it to another.
                continue
            for flag in action.option_strings or [action.metavar or action.dest]:
                found[f"{command} {flag}"] = {"values": action.nargs, "required": action.required}
                found |= {f"{command} {flag} {choice}": None for choice in action.choices or []}
    return found
