"""`hpod rerun --pdb`: the debugger, at the place where the training code raised its error."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python that the program runs
if TYPE_CHECKING:
    from types import TracebackType

VARIABLE = "HPOD_POST_MORTEM"


def offer(error: BaseException) -> None:
    """Returns when the user leaves the debugger, or at once if none was asked for."""
    is_first_rank = os.environ.get("RANK", "0") == "0"  # they would all read from one terminal
    if os.environ.get(VARIABLE) and is_first_rank and isinstance(error, Exception) and error.__traceback__:
        import pdb

        pdb.post_mortem(error.__traceback__)


def watch() -> None:
    """For a program, whose error nobody catches."""
    show = sys.excepthook

    def show_and_offer(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
        show(kind, error, frames)
        offer(error)

    if os.environ.get(VARIABLE):
        sys.excepthook = show_and_offer
