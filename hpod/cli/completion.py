"""What a shell offers when the user presses Tab."""

from __future__ import annotations

import os
import shlex

import click

from hpod.model.errors import HpodError

_TIMEOUT_S = 1.0

#: Text for which the shell offers files. The command itself says what is wrong with one.
FILE = click.Path(readable=False)


def experiment_names(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    """It starts no broker and prints no error, since the user is in the middle of typing."""
    try:
        names = [each for each in _names(ctx.params.get("broker")) if each.startswith(incomplete)]
    except (HpodError, OSError):
        return []
    # Unlike zsh and fish, bash inserts a word as it is, and a name may hold a space or a semicolon.
    is_bash = os.environ.get("_HPOD_COMPLETE") == "bash_complete"
    return [shlex.quote(each) for each in names] if is_bash else names


def _names(broker: str | None) -> list[str]:
    from hpod.broker import control
    from hpod.local.connecting import own_home

    home = own_home(broker)
    if home and not control.is_running(home):
        return []

    from hpod.store.connection import exit_promptly
    from hpod.store.home import locator
    from hpod.store.store import Store

    exit_promptly()
    with Store.at(locator(broker), patience_s=0, timeout_s=_TIMEOUT_S) as store:
        return [each.name for each in store.experiments.all()]
