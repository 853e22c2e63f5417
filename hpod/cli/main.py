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

# The module of each command, in the order of --help.
_COMMANDS = {
    **dict.fromkeys(("init", "check", "import"), "files"),
    "try": "rehearse",
    **dict.fromkeys(("run", "submit", "wait"), "submit"),
    "status": "status",
    "dashboard": "dashboard",
    **dict.fromkeys(("trials", "best", "show", "logs", "export"), "trials"),
    **dict.fromkeys(("explain", "plot"), "explain"),
    **dict.fromkeys(("pause", "resume", "cancel", "update", "retry", "discard", "delete"), "control"),
    **dict.fromkeys(("enqueue", "rerun", "extend"), "next_steps"),
    "doctor": "doctor",
    "broker": "broker",
    "worker": "worker",
    "driver": "broker",
    "template": "template",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"hpod.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name)
        return command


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
