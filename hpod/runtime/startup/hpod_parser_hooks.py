"""Catches the moment at which a script's parser has read its command line, for `hpod init --from`."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

after_import = importlib.import_module("hpod_after_import").after_import
describe = importlib.import_module("hpod_parser_options")

#: Takes the parser's name, a function that lists its options, and whether the script can have no others.
Found = Callable[[str, Callable[[], list[dict[str, Any]]], bool], None]


def attach(found: Found) -> None:
    for module, hook in (
        ("argparse", _argparse),
        ("click.core", _click),
        ("typer._click.core", _click),
        ("tyro._calling", _tyro),
        ("hydra.core.utils", _hydra),
        ("wandb", _wandb),
    ):
        after_import(module, functools.partial(hook, found))


def _argparse(found: Found, argparse: Any) -> None:
    parsers: list[Any] = []  # of the parse that is under way: the main one, then the subcommand's
    left_over: list[list[str]] = []  # by the parses so far, for a later one

    def recording(method: Callable[..., Any], is_strict: bool) -> Callable[..., Any]:
        @functools.wraps(method)
        def parse(parser: Any, args: Any = None, namespace: Any = None) -> Any:
            is_inner = bool(parsers)
            parsers.extend([] if any(each is parser for each in parsers) else [parser])
            if is_inner:
                return method(parser, args, namespace)
            try:
                result = method(parser, args, namespace)
                used = parsers[:]
            finally:
                parsers.clear()
            is_hugging_face = any(each.__name__ == "HfArgumentParser" for each in type(parser).__mro__)
            is_hydra = sys._getframe(1).f_globals["__name__"].startswith("hydra.")
            own = sys.argv[1:]
            # An empty list is the command line only if that is empty too, and then perhaps by chance.
            is_command_line = args is None or bool(own and set(args) & set(own))
            if not is_hydra and (is_command_line or list(args) in (own, *left_over)):
                values = vars(result if is_strict else result[0])
                is_final = is_hugging_face or (is_strict and is_command_line)
                name = "Hugging Face's parser" if is_hugging_face else "argparse"
                found(name, lambda: describe.of_argparse(used, values), is_final)
                left_over.extend([] if is_strict else [list(result[1])])
            return result

        return parse

    for name in ("parse_args", "parse_known_args", "parse_intermixed_args", "parse_known_intermixed_args"):
        method = getattr(argparse.ArgumentParser, name)
        setattr(argparse.ArgumentParser, name, recording(method, is_strict="known" not in name))


def _click(found: Found, core: Any) -> None:
    invoke = core.Command.invoke

    @functools.wraps(invoke)
    def recording(command: Any, context: Any) -> Any:
        if context.invoked_subcommand is None:
            found(core.__name__.partition(".")[0], lambda: describe.of_click(context), True)
        return invoke(command, context)

    core.Command.invoke = recording


def _tyro(found: Found, calling: Any) -> None:
    """tyro has no public way to list the options of the subcommand that was chosen."""
    name = "callable_with_args" if hasattr(calling, "callable_with_args") else "call_from_args"
    build = getattr(calling, name)
    definitions: list[Any] = []

    @functools.wraps(build)
    def recording(f: Any, parser: Any, default: Any, values: Any, *arguments: Any, **keywords: Any) -> Any:
        is_outermost = not definitions
        definitions.append(parser)
        result = build(f, parser, default, values, *arguments, **keywords)
        if is_outermost:
            found("tyro", lambda: describe.of_tyro(definitions, values), True)
            definitions.clear()
        return result

    setattr(calling, name, recording)


def _hydra(found: Found, utils: Any) -> None:
    run_job = utils.run_job

    @functools.wraps(run_job)
    def recording(*arguments: Any, **keywords: Any) -> Any:
        found("Hydra", lambda: describe.of_hydra(keywords["config"]), True)
        return run_job(*arguments, **keywords)

    utils.run_job = recording


def _wandb(found: Found, wandb: Any) -> None:
    """A script that is written for W&B's sweeps has its defaults in the run's config."""
    init = wandb.init

    @functools.wraps(init)
    def recording(*arguments: Any, **keywords: Any) -> Any:
        run = init(*arguments, **keywords)
        found("wandb.config", lambda: describe.of_config(run.config.as_dict()), False)
        return run

    wandb.init = recording
