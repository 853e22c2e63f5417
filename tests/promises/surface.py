"""Today's public surface, a line for each promise: python -m tests.promises.surface"""

import dataclasses
import importlib
import inspect
import re

import click

import hpod
from hpod.cli.main import cli
from hpod.integrations.sklearn import HpodSearchCV
from hpod.results.explaining.explanation import Explanation
from hpod.spec.loading import json_schema
from hpod.spec.settings import FORMS

# These are handed out and never built by users.
HANDED_OUT = {"Client", "Experiment", "Results", "Trial", "TrialResult"}
HANDED_OUT |= {"Problem", "Result", "TrialView", "Explanation"}


def _arguments(name, function):
    """Positions are promised as well as names."""
    yield name
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    if parameters and "Unpack[Keys]" in str(parameters[-1]):  # those are promised as keys of the file
        parameters = [each for each in parameters if each.name not in FORMS]
    for position, each in enumerate(parameters):
        if each.kind is each.KEYWORD_ONLY:
            yield f"{name}({each.name}=)"
        elif each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({position}: {each.name})"


def _members(name, value):
    if not inspect.isclass(value):
        yield from _arguments(name, value) if callable(value) else [name]
        return
    built = value.__name__ not in HANDED_OUT and not issubclass(value, BaseException)
    yield from _arguments(name, value) if built else [name]
    if dataclasses.is_dataclass(value):
        yield from (f"{name}.{each.name}" for each in dataclasses.fields(value))
    for base in (each for each in value.__mro__ if each.__module__.startswith("hpod.")):
        attributes = re.findall(r"self\.([a-z]\w*)(?::.*)? = ", inspect.getsource(base))
        yield from (f"{name}.{each}" for each in attributes)
        for member, content in vars(base).items():
            if not member.startswith("_"):
                yield from (
                    _arguments(f"{name}.{member}", content)
                    if inspect.isfunction(content)
                    else [f"{name}.{member}"]
                )


def python():
    for module in map(
        importlib.import_module, ("hpod", "hpod.testing", "hpod.torch", "hpod.integrations.optuna")
    ):
        for name in module.__all__:
            yield from _members(f"{module.__name__}.{name}", getattr(module, name))
    yield from _arguments("hpod.integrations.sklearn.HpodSearchCV", HpodSearchCV)
    yield from _members("Explanation", Explanation)


def commands(command=cli, name=hpod.__name__):
    yield name
    for position, each in enumerate(command.params):
        if isinstance(each, click.Argument):
            yield f"{name} {position}: {each.name.upper()}"
        elif not each.hidden:
            yield from (f"{name} {option}" for option in each.opts)
    for child in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, child), f"{name} {child}")


def file_keys():
    schema = json_schema()
    yield from (f"file: {key}" for key in schema["properties"])
    for name, part in schema["$defs"].items():
        yield from (f"file: {name.lower()}.{key}" for key in part.get("properties", ()))


def surface():
    return {*python(), *commands(), *file_keys()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
