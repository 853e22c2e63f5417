"""An attempt's count of steps. By itself it serves code that runs outside hpod, where nobody listens."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hpod.model.errors import InputError
from hpod.model.names import ABSENT, flatten
from hpod.model.ranges import Range
from hpod.model.states import Outcome
from hpod.runtime import protocol
from hpod.runtime.answers import Answers
from hpod.runtime.attempt_end import AttemptEnd, TrialEnded
from hpod.runtime.channel import TrialChannel
from hpod.runtime.checkpoint.state import State
from hpod.runtime.job import Job
from hpod.runtime.signals import Signals


class Session:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.progress = job.progress.copy()
        self.state = State(job, self.warn)
        self.answers = Answers(job)
        self.warnings: list[str] = []
        self.ending: AttemptEnd | None = None  # set when the training code has been told to leave
        self.in_loop = False
        self.loops = 0  # over steps(), in this fold
        self.was_cut_short = False
        self.is_in_own_folder = False  # the user's, where what it writes is meant to stay
        self._loop_ran_out = False
        self.objectives = [each.name for each in job.scoring.objectives]

    @property
    def over(self) -> bool:
        return self.job.max_steps is not None and self.progress.step >= self.job.max_steps

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            print(f"hpod: {text}", file=sys.stderr)

    def suggest(self, name: str, asked: Range, chosen: Any = ABSENT) -> Any:
        """The value of a parameter. `chosen` is one that somebody else's sampler has decided on."""
        answers = self.answers
        if (value := answers.declared(name)) is not ABSENT:
            return value
        if name not in answers.given:
            value = answers.choose(name, asked) if chosen is ABSENT else chosen
            self._note_answer(name, asked, value)
            answers.given[name] = value
        return answers.given[name]

    def _note_answer(self, name: str, asked: Range, value: Any) -> None:
        if self.job.folder and not self.job.rank:
            raise InputError(
                "this process cannot tell hpod what it asks for, since `metrics` is set or another process "
                "speaks for the trial. Put the parameter in `space` instead."
            )

    def cut_short(self) -> None:
        """A library's loop was asked to stop at `max_steps`, where it would have trained on."""
        self.was_cut_short = True

    def use_folder(self) -> Path:
        """The training code saves into its checkpoint folder."""
        return self.state.folder()

    def note_state(self) -> None:
        """The training code has named something to save."""

    def report(self, metrics: Mapping[Any, Any], step: int | None, force: bool) -> None:
        if step is not None or not self.in_loop:
            self.progress.step = self.progress.step + 1 if step is None else step

    def report_returned(self, value: Any) -> None:
        """The function's return value is its last report."""

    def abandon(self) -> None:
        """The training code has failed, or was interrupted."""

    def conclude(self) -> AttemptEnd:
        """The training code has returned."""
        return AttemptEnd(Outcome.COMPLETED)

    def steps(self) -> Iterator[int]:
        self.state.reach("steps")
        self.in_loop = True
        try:
            if self._loop_ran_out:
                self._begin_fold()
            self.loops += 1
            self._enter_loop()
            while not self.over:
                progress = self.progress
                step = progress.step + 1
                yield step
                if (
                    self.progress is progress and progress.step < step
                ):  # it is replaced if the code starts over
                    self._pass_unreported()
            self._loop_ran_out = True
        finally:
            self.in_loop = False

    def _begin_fold(self) -> None:
        self.progress.step = 0
        self.progress.fold += 1
        self.loops = 0
        self._loop_ran_out = False

    def _enter_loop(self) -> None:
        pass

    def _pass_unreported(self) -> None:
        self.progress.step += 1


class OtherRank(Session):
    """A rank other than 0. At each step it waits for rank 0's ruling, so that all leave at the same one."""

    def __init__(self, job: Job, channel: TrialChannel, signals: Signals | None) -> None:
        super().__init__(job)
        self._channel = channel

    def report(self, metrics: Mapping[Any, Any], step: int | None, force: bool) -> None:
        is_step = self.objectives[0] in flatten(metrics, "/")
        self.state.note_report(is_step)
        if self.ending or (is_step and not (self.over and self.loops)):
            self._follow()

    def _pass_unreported(self) -> None:
        self._follow()

    def _follow(self) -> None:
        while not self.ending and (message := self._channel.receive()):
            if isinstance(message, protocol.Ruling):
                self.progress.step = message.step
                if message.end is None:
                    return
                self.ending = message.end
        raise TrialEnded
