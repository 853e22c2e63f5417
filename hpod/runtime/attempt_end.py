"""How an attempt ended, as its own process saw it."""

from __future__ import annotations

import errno
import os
import re
import socket
import sys
import traceback
from dataclasses import dataclass

from hpod.model.errors import HpodError, InputError
from hpod.model.states import Outcome

_OUT_OF_MEMORY = re.compile(
    r"OutOfMemoryError|\bMemoryError|(CUDA|HIP|MPS backend)( error:)? out of memory|_STATUS_ALLOC_FAILED"
    r"|can't allocate memory"
    # JAX and TensorFlow. They also call a full disk or a quota exhausted, and log failures that they survive.
    r"|(RESOURCE_EXHAUSTED|Resource exhausted): (Out of memory|Failed to allocate)|OOM when allocating"
    r"|Out of memory while trying to allocate|ResourceExhaustedError: .*failed to allocate memory"
    r"|Error: .*(Dst tensor is not initialized|CUDA_ERROR_OUT_OF_MEMORY)"
)
_OWN_CODE = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen importlib")


class TrialEnded(SystemExit):
    """Raised by `report` to leave the training code. Uncaught, it ends a program quietly."""

    def __init__(self) -> None:
        super().__init__(0)


class FatalError(InputError):
    """The experiment is set up wrongly, so that no trial's result could be trusted."""


@dataclass(frozen=True)
class AttemptEnd:
    outcome: Outcome
    reason: str = ""
    traceback: str = ""
    peak_gpu_bytes: int | None = None
    warnings: tuple[str, ...] = ()
    cut_short: bool = False  # hpod ended code that had more to do
    fatal: bool = False  # no trial of this experiment should follow
    handled: bool = False  # this and the next are as in `Ended`
    feasible: bool = True


RESUMABLE = (Outcome.PAUSED, Outcome.PREEMPTED)
TERMINATED = AttemptEnd(Outcome.PREEMPTED, "it was sent SIGTERM")


def end_of(error: BaseException) -> AttemptEnd:
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, HpodError):
        summary = str(error)
    elif isinstance(error, ModuleNotFoundError):
        summary += f" (for {sys.executable} on {socket.gethostname()})"
    frames = error.__traceback__
    while frames and (
        frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE)
        or frames.tb_frame.f_globals.get("__name__") == "importlib"
    ):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    outcome = Outcome.OUT_OF_MEMORY if says_out_of_memory(summary) else Outcome.ERROR
    return AttemptEnd(
        outcome, " ".join(summary.split())[:600], text[-8000:], fatal=isinstance(error, FatalError)
    )


def says_out_of_memory(text: str) -> bool:
    return _OUT_OF_MEMORY.search(text) is not None


def says_disk_is_full(text: str) -> bool:
    """A program's output is all that there is to go by, and these words are the C library's."""
    return any(os.strerror(each) in text for each in (errno.ENOSPC, errno.EDQUOT))


def peak_gpu_bytes() -> int | None:
    """The most that torch has held on any one device."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    try:
        if cuda is None or not cuda.is_initialized():
            return None
        return int(max(cuda.max_memory_reserved(each) for each in range(cuda.device_count())))
    except RuntimeError:  # CUDA itself has failed
        return None
