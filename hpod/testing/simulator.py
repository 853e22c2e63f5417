"""The driver's real decisions on a simulated clock, with no database or processes."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.engine.engine import Engine, Setup
from hpod.engine.inputs import Inputs, Suggestion
from hpod.engine.proposer import News
from hpod.model import codec
from hpod.model.errors import HpodError, InputError
from hpod.model.experiment import Memory, Round
from hpod.model.messages import (
    Blob,
    Checkpoint,
    Ended,
    Halt,
    Joined,
    Message,
    Queue,
    Reported,
    Request,
    Saved,
    Started,
    Work,
)
from hpod.model.names import build_config
from hpod.model.plugins import Scheduler, Searcher
from hpod.model.progress import Progress
from hpod.model.states import ExperimentState, Outcome
from hpod.model.trial import Trial
from hpod.model.values import plain
from hpod.search import catalogue
from hpod.spec.loading import load_mapping
from hpod.spec.settings import Settings

Curve = Callable[[dict[str, Any]], tuple[Sequence[Any], float | Sequence[float]]]
Report = tuple[float, int, int, Any]

_SUPERVISOR = "simulated"
_OUTCOMES = {Halt.STOP: Outcome.STOPPED, Halt.PAUSE: Outcome.PAUSED, Halt.CANCEL: Outcome.CANCELLED}


def simulate(
    experiment: Mapping[str, Any], curve: Curve, workers: int = 4, *, resume_seconds: float = 0.0
) -> list[Report]:
    """Run the driver's own decision code on learning curves, with no database and on a simulated clock.

    Args:
        experiment: The keys of an experiment file, without `run`. Plug-ins may be instances.
        curve: `curve(config)` returns the objective's value at each step, and the seconds that a step takes.
            It is called once per trial, and again when a scheduler changes the trial's parameters. A value
            may be a dict of metrics, or a sequence with a number for each objective. If it raises, the trial
            fails.
        workers: How many trials run at a time.
        resume_seconds: How long a paused trial holds its worker when it resumes, before it trains on.

    Returns:
        The reports, each as `(seconds, trial number, step, value)`.

    Example:
        experiment = {"space": {"x": "uniform(0, 1)"}, "minimize": "loss", "trials": 20}
        reports = simulate(experiment, lambda config: ([abs(config["x"] - 0.3)], 1.0))
    """
    return Simulation(experiment, curve, workers, resume_seconds).run()


@dataclass
class _Run:
    work: Work
    progress: Progress
    sequence: int = 0
    halt: Halt | None = None


class Simulation:
    """`simulate`, with the engine in reach afterwards."""

    def __init__(
        self, experiment: Mapping[str, Any], curve: Curve, workers: int = 4, resume_seconds: float = 0.0
    ) -> None:
        if workers < 1:
            raise InputError(f"simulate needs at least one worker, got {workers}.")
        if not 0 <= resume_seconds < math.inf:
            raise InputError(f"simulate needs a finite resume_seconds of 0 or more, got {resume_seconds}.")
        self._setup = _setup(experiment)
        self._resume_seconds = resume_seconds
        self.engine = Engine(self._setup)
        self.engine.proposer.set_up()
        self._last: Round | None = None
        self._memories: dict[str, Memory] = {}
        self._settings = self.engine.state.settings
        self._curve = curve
        self._workers = workers
        self._now = 0.0
        self._reports: list[Report] = []
        self._curves: dict[int, tuple[dict[str, Any], Sequence[Any], Any]] = {}
        self._queued: dict[tuple[int, int], Work] = {}
        self._running: dict[tuple[int, int], _Run] = {}
        self._due: list[tuple[float, int, tuple[int, int]]] = []
        self._order = itertools.count()
        joined = Joined(1, _SUPERVISOR, tuple(map(str, range(workers))))
        self._mail = [Message(Queue.WORKER_JOIN, "join", joined, _SUPERVISOR)]

    def run(self, until: int | None = None) -> list[Report]:
        """To the end, or for now only until there are that many reports."""
        standing = self.engine.state.standing
        self._settle()
        while self._due and standing.state is ExperimentState.RUNNING:
            if until is not None and len(self._reports) >= until:
                return self._reports
            left = self.engine.seconds_left(self._now)
            if left is not None and self._now + left < self._due[0][0]:
                self._now += left + 1e-9
                self._round([])
            else:
                self._now, _, ticket = heapq.heappop(self._due)
                if ticket in self._running:
                    self._step(self._running[ticket])
            self._settle()
        if standing.state is not ExperimentState.COMPLETED:
            why = standing.reason or "the searcher has nothing to suggest, and no trial is running"
            raise HpodError(f"The simulated experiment did not complete: {why}\n{standing.detail}".strip())
        return self._reports

    def restart(self, searcher: Searcher | None = None, scheduler: Scheduler | None = None) -> None:
        """As when a driver dies: a new engine and new plug-ins, with only what would have been stored."""
        settings = self._settings
        proposer = self.engine.proposer
        if memory := proposer.memory():
            self._memories[proposer.name] = memory
        setup = dataclasses.replace(
            self._setup,
            make_searcher=lambda: searcher or catalogue.make_searcher(settings),
            make_scheduler=lambda: scheduler or catalogue.make_scheduler(settings),
        )
        trials = [codec.structure(Trial, codec.unpack(codec.pack(each))) for each in self.engine.state.trials]
        self.engine = Engine(setup, self._last, trials, self._memories)
        self.engine.proposer.set_up()
        self._round([])

    def request(self, request: Request) -> None:
        """As from a user. It is heard when `run` goes on."""
        self._mail.append(Message(Queue.REQUEST, f"request:{next(self._order)}", request))

    def _settle(self) -> None:
        """Rounds take no time: decide until nothing is left to react to."""
        engine = self.engine
        while True:
            if self._mail or engine.state.standing.closing is not None:
                self._round([])
            elif self._queued and len(self._running) < self._workers:
                self._start(self._queued.pop(min(self._queued)))
            elif proposals := self._ask(engine.wanted()):
                self._round(proposals)
            else:
                return

    def _ask(self, wanted: int) -> list[Any]:
        proposals: list[Any] = []
        while len(proposals) < wanted and (proposal := self.engine.proposer.propose()):
            proposals.append(proposal)
            if not isinstance(proposal, Suggestion):
                break
        return proposals

    def _round(self, proposals: list[Any]) -> None:
        mail = self._mail
        self._mail = []
        round = self.engine.decide(
            Inputs(self._now, mail, proposals=proposals, followed=self.engine.proposer.heard)
        )
        self._last = round
        self._memories |= round.memories
        self.engine.proposer.observe(News.of(round, self._settings.objectives))
        self._queued |= {(each.trial, each.ticket): each for each in round.work}
        for verdict in round.verdicts:
            ticket = (verdict.trial, verdict.ticket)
            if verdict.halt and self._queued.pop(ticket, None) is None and (run := self._running.get(ticket)):
                run.halt = verdict.halt
                if verdict.halt is Halt.CANCEL:
                    self._end(run, Outcome.CANCELLED)

    def _post(self, run: _Run, body: object) -> None:
        place = (run.work.trial, run.work.ticket, run.sequence)
        self._mail.append(Message(Queue.RESULT, str(place), body, _SUPERVISOR, *place))
        run.sequence += 1

    def _start(self, work: Work) -> None:
        run = self._running[work.trial, work.ticket] = _Run(work, work.progress.copy())
        self._post(run, Started(self._now, _SUPERVISOR, _SUPERVISOR))
        if work.trial not in self._curves or self._curves[work.trial][0] != work.params:
            try:
                values, seconds = self._curve(build_config(self._settings.config, work.params))
            except Exception as error:
                self._end(run, Outcome.ERROR, f"{type(error).__name__}: {error}")
                return
            self._curves[work.trial] = (work.params, values, plain(seconds))
        self._train(run, delay_s=self._resume_seconds if work.checkpoint else 0.0)

    def _train(self, run: _Run, delay_s: float = 0.0) -> None:
        _, values, seconds = self._curves[run.work.trial]
        step = run.progress.step
        if step >= len(values):
            self._end(run, Outcome.COMPLETED)
            return
        due = self._now + delay_s + (seconds[step] if isinstance(seconds, list) else seconds)
        heapq.heappush(self._due, (due, next(self._order), (run.work.trial, run.work.ticket)))

    def _step(self, run: _Run) -> None:
        settings = self._settings
        progress = run.progress
        value = plain(self._curves[run.work.trial][1][progress.step])
        metrics = _metrics(value, settings)
        progress.add(progress.step + 1, metrics, settings.scoring)
        final = progress.step == settings.max_steps_of(run.work.params) or bool(
            settings.stop and settings.stop.holds({**run.work.params, "step": progress.step, **progress.last})
        )
        self._reports.append((self._now, run.work.trial, progress.step, value))
        self._post(run, Reported(self._now, progress.step, progress.reports, metrics, final=final))
        if final:
            self._end(run, Outcome.COMPLETED)
            return
        self._round([])
        if (run.work.trial, run.work.ticket) not in self._running:
            return
        if run.halt is Halt.PAUSE:
            blob = Blob(f"{run.work.trial}:{run.work.ticket}", 0, "")
            self._post(run, Saved(Checkpoint(blob, progress.copy()), best=False))
        if run.halt:
            self._end(run, _OUTCOMES.get(run.halt, Outcome.CANCELLED))
        else:
            self._train(run)

    def _end(self, run: _Run, outcome: Outcome, reason: str = "") -> None:
        self._post(run, Ended(self._now, outcome, reason))
        del self._running[run.work.trial, run.work.ticket]


def _metrics(value: Any, settings: Settings) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    values = value if isinstance(value, list) else [value]
    return {objective.name: each for objective, each in zip(settings.objectives, values, strict=True)}


def _setup(experiment: Mapping[str, Any]) -> Setup:
    keys = dict(experiment)
    given = keys.get("searcher")
    searcher = (
        None if isinstance(given, (str, Mapping, type(None))) else catalogue.as_searcher(keys.pop("searcher"))
    )
    scheduler = keys.pop("scheduler") if isinstance(keys.get("scheduler"), Scheduler) else None
    settings = dataclasses.replace(load_mapping(keys, needs_code=False), callbacks=())
    if settings.warm_start:
        raise InputError("simulate has no broker to read `warm_start` from; use `initial` instead.")
    searcher = searcher or catalogue.make_searcher(settings)
    scheduler = scheduler or catalogue.make_scheduler(settings)
    seed = random.SystemRandom().getrandbits(31) if settings.seed is None else settings.seed
    return Setup(settings, seed, lambda: searcher, lambda: scheduler)
