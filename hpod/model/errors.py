"""Every error a user is meant to read. The command line maps them to exit codes."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class HpodError(Exception):
    """An operation failed; the message says why and what to do."""


class InputError(HpodError, ValueError):
    """A file, option or argument is wrong."""


class BrokerError(HpodError):
    """The broker cannot be reached, or refused the credentials."""


class BrokerAwayError(BrokerError):
    """The broker did not answer. Trying again may work, and a write may still have landed."""

    cause = ""  # what the network or the server said, without advice


class HpodWarning(UserWarning):
    """Something went ahead, though perhaps not as the user meant."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known word is near."""
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def import_extra(module: str, packages: str, purpose: str) -> ModuleType:
    """`packages` is what to install. It is never an extra of hpod's, which pip would look up in its index."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise HpodError(
            f"{purpose} needs {error.name}, which is not installed. Run: pip install {packages}"
        ) from None
