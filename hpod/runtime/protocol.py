"""The messages between a supervisor, its fork server and keepers, a trial's process, and that one's program.

Each travels as a list of its tag and its fields. A `command` may import another version of hpod than its
worker has, so tags and the order of fields stay as they are, and a new field goes last, with a default.
"""

from __future__ import annotations

import enum
import functools
import typing
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from hpod.model import codec
from hpod.model.progress import Progress
from hpod.runtime.attempt_end import AttemptEnd
from hpod.runtime.job import Job


class Message(msgspec.Struct, array_like=True):
    def pack(self) -> bytes:
        # msgspec's own encoder refuses lone surrogates, which users' texts and file names may hold.
        return codec.pack((self.__struct_config__.tag, *msgspec.structs.astuple(self)))


Sends = TypeVar("Sends", bound=Message)
Hears = TypeVar("Hears", bound=Message)


class Side(Generic[Sends, Hears]):
    """One end of a kind of channel."""

    def __init__(self, hears: Any) -> None:
        self._hears = hears

    @functools.cached_property
    def reader(self) -> Callable[[Any], Hears]:
        """Makes a message of an unpacked list."""
        kinds = {each.__struct_config__.tag: each for each in typing.get_args(self._hears) or [self._hears]}
        msgspec.msgpack.Decoder(self._hears)  # works out the fields' types now, and not after each fork

        def read(unpacked: Any) -> Hears:
            try:
                message: Hears = msgspec.convert(unpacked, kinds[unpacked[0]])
            except (msgspec.ValidationError, TypeError, LookupError) as error:
                raise codec.MalformedError(f"not a message for this process: {error}") from None
            return message

        return read


# From a supervisor to a trial's process.


class Run(Message, tag="job"):
    """It comes with two files: the standard output and error."""

    job: Job

    def pack(self) -> bytes:
        return codec.pack((self.__struct_config__.tag, codec.without_defaults(self.job)))


class Go(Message, tag="go"):
    """The verdict that the trial may train on."""

    step: int


class HaltReason(str, enum.Enum):
    """What a driver may say, and what a worker says when it is told to stop."""

    STOP = "stop"
    PAUSE = "pause"
    CANCEL = "cancel"
    DROP = "drop"
    DRAIN = "drain"


class Leave(Message, tag="halt"):
    reason: HaltReason


class AskAside(Message, tag="ask aside"):
    """The trial is to send an `Offer` at its next step that it can resume from."""


class Stay(Message, tag="stay"):
    """Its `Offer` is declined."""


class Ruling(Message, tag="ruling"):
    """Whether the training code leaves at this step. Rank 0 says it, and the supervisor tells the others."""

    step: int
    end: AttemptEnd | None


class Answer(Message, tag="answer"):
    body: bytes | None  # None: nobody is there to answer


# From a trial's process to its supervisor.


class Report(Message, tag="report"):
    body: bytes  # a packed `Reported`, which the supervisor passes on as it is
    waits_at: int | None  # the step, if the trial waits for a verdict on it

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)  # the faster way is open to a message without text


class Suggested(Message, tag="asked"):
    body: bytes  # a packed `Asked`


class Question(Message, tag="question"):
    """For the script that submitted the experiment. The trial waits for the `Answer`."""

    body: bytes


class StateSaved(Message, tag="save"):
    folder: str  # its name within the attempt's
    progress: Progress
    best: bool
    now: bool  # False: it is held back until a later save, or the end


class Stateful(Message, tag="stateful"):
    """The trial has something to save, and so is worth waiting for when its worker stops."""

    can_resume: bool = False  # it would carry on from that. Only then may it be sent `AskAside`


class Offer(Message, tag="offer"):
    """It could step aside now, and waits for `Stay` or `Leave`."""


class Warn(Message, tag="warn"):
    text: str


class StartedOver(Message, tag="started over"):
    """Resumed code has ignored its checkpoint."""


class PastMaxSteps(Message, tag="overtime"):
    is_past: bool


class Finished(Message, tag="end"):
    end: AttemptEnd
    spent: tuple[float, int] | None  # CPU seconds and peak bytes, from a process that stays to be reused


class CommandBuilt(Message, tag="command"):
    """Only for `hpod try`, like the next two."""

    words: list[str]


class ArgumentsParsed(Message, tag="received"):
    values: dict[str, Any] | None


class LineRead(Message, tag="line"):
    text: str
    metrics: dict[str, Any]


ToTrial = Run | Go | Leave | AskAside | Stay | Ruling | Answer
Rehearsed = CommandBuilt | ArgumentsParsed | LineRead
#: What is news of the trial, and not of its processes.
News = Report | Suggested | Question | StateSaved | Stateful | Offer | Warn | StartedOver | Rehearsed
FromTrial = News | Ruling | PastMaxSteps | Finished
TRIAL: Side[FromTrial, ToTrial] = Side(ToTrial)
FACING_TRIAL: Side[ToTrial, FromTrial] = Side(FromTrial)


# Between a supervisor and its fork server.


class Ready(Message, tag="ready"):
    """The libraries are imported."""


class NewKeeper(Message, tag="keeper"):
    """It comes with the keeper's channel."""


SERVER: Side[Ready, NewKeeper] = Side(NewKeeper)
FACING_SERVER: Side[NewKeeper, Ready] = Side(Ready)


# Between a supervisor and a keeper.


class Fork(Message, tag="fork"):
    """It comes with a channel for each rank."""

    ranks: int
    warm: bool  # there is time to warm the process up


class Kill(Message, tag="signal"):
    signal: int


class Forked(Message, tag="forked"):
    pids: list[int]


class Exited(Message, tag="exited"):
    rank: int
    code: int
    cpu_seconds: float
    memory_bytes: int
    terminated: bool  # the keeper has had SIGTERM too


ToKeeper = Fork | Kill
FromKeeper = Forked | Exited
KEEPER: Side[FromKeeper, ToKeeper] = Side(ToKeeper)
FACING_KEEPER: Side[ToKeeper, FromKeeper] = Side(FromKeeper)


# Between a trial's process and a program of its that imports hpod.


class Borrow(Message, tag="borrow"):
    rank: int


class Loan(Message, tag="job"):
    job: Job
    granted: bool  # it comes with the trial's channel
    uses_folder: bool
    watches_reads: bool = False  # and then with the file of `read_watch.watch`


class GiveBack(Message, tag="return"):
    progress: Progress
    ending: AttemptEnd | None
    failure: AttemptEnd | None
    peak_gpu_bytes: int | None
    cut_short: bool = False


FromProgram = Borrow | GiveBack
PROGRAM: Side[FromProgram, Loan] = Side(Loan)
FACING_PROGRAM: Side[Loan, FromProgram] = Side(FromProgram)
