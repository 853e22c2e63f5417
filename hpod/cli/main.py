"""The root of the command line. Commands import what they need when they run, so that --help is quick."""

from __future__ import annotations

import gc
import importlib
import keyword
import os
import sys
import warnings
from typing import Any

import click

import hpod
from hpod.model.errors import BrokerError, HpodError, HpodWarning, InputError

#: The commands by what the user is doing, in the order of --help, each with its module.
GROUPS = {
    "Write an experiment": {**dict.fromkeys(("init", "import", "check"), "files"), "try": "rehearse"},
    "Run it and watch it": {
        **dict.fromkeys(("run", "submit", "wait"), "submit"),
        "status": "status",
        "dashboard": "dashboard",
    },
    "Read the results": {
        **dict.fromkeys(("best", "trials", "show", "logs", "export"), "trials"),
        **dict.fromkeys(("explain", "plot"), "explain"),
    },
    "Steer a search": {
        **dict.fromkeys(("pause", "resume", "cancel", "update", "retry", "discard", "delete"), "control"),
        "enqueue": "next_steps",
    },
    "Go on from a result": dict.fromkeys(("rerun", "extend"), "next_steps"),
    "Set up machines": {
        "worker": "worker",
        **dict.fromkeys(("broker", "driver"), "broker"),
        "template": "template",
        "doctor": "doctor",
    },
}
_COMMANDS = {name: module for group in GROUPS.values() for name, module in group.items()}
_LONGEST_SUMMARY = 200  # click would cut a summary off at the end of its line


def _command(name: str) -> click.Command:
    module = importlib.import_module(f"hpod.cli.{_COMMANDS[name]}")
    command: click.Command = getattr(module, f"{name}_" if keyword.iskeyword(name) else name)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name.ljust(width), _command(name).get_short_help_str(_LONGEST_SUMMARY))
                        for name in names
                    ]
                )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(hpod.__version__, prog_name="hpod")
def cli() -> None:
    """Distributed hyperparameter optimisation. Start with `hpod init`, then `hpod run experiment.yaml`."""


def _exit_code(error: HpodError) -> int:
    return 2 if isinstance(error, InputError) else 3 if isinstance(error, BrokerError) else 1


def _show_own_warnings_plainly() -> None:
    show = warnings.showwarning

    def show_plainly(message: Any, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, HpodWarning):
            click.echo(f"warning: {message}", err=True)
        else:
            show(message, category, *place, **options)

    warnings.showwarning = show_plainly


def main() -> None:
    gc.set_threshold(20_000)  # collections would take a tenth of the time that imports do
    _show_own_warnings_plainly()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        code = cli.main(prog_name="hpod", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except HpodError as error:
        click.echo(f"error: {error}", err=True)
        code = _exit_code(error)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except OSError as error:
        click.echo(f"error: {error}", err=True)
        code = 1
    if connection := sys.modules.get("hpod.store.connection"):
        connection.exit_promptly()
    sys.exit(code if isinstance(code, int) else 0)
