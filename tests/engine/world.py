"""The engine between a stored journal and workers that do only what a test tells them to."""

import functools
import itertools
from dataclasses import dataclass, field

from hpod.engine.engine import Engine, Setup
from hpod.engine.inputs import Inputs, PluginFault, Suggestion
from hpod.engine.proposer import News
from hpod.model import codec
from hpod.model.experiment import Round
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
from hpod.model.progress import Progress
from hpod.model.states import Outcome
from hpod.model.trial import Trial
from hpod.search import catalogue
from hpod.spec.loading import load_mapping

HALTED = {Halt.STOP: Outcome.STOPPED, Halt.PAUSE: Outcome.PAUSED, Halt.CANCEL: Outcome.CANCELLED}
HOOKS = ("on_result", "on_pause", "on_end", "on_free_worker")


@dataclass(eq=False)
class Run:
    work: Work
    progress: Progress
    supervisor: str
    sequence: int = 0
    halt: Halt | None = None
    cleared: int = 0
    awaits: int = 0  # the step on which it wants a verdict
    best: Progress | None = None  # saved on the worker's disk only
    steps: list[int] = field(default_factory=list)

    @property
    def is_waiting(self):
        return self.awaits > self.cleared and self.halt is None


class World:
    def __init__(self, workers=4, loss=lambda work, step: work.params["x"] + 1 / step, **keys):
        self._keys = {"minimize": "loss", "space": {"x": "uniform(0, 1)"}, "searcher": "random"} | keys
        self.workers = workers
        self.loss = loss
        self.now = 0.0
        self.queued, self.runs, self.stored, self.memories = {}, {}, {}, {}
        self.deleted = set()
        self.last = None
        self._ids = itertools.count()
        self.mail = [
            Message(Queue.WORKER_JOIN, "join", Joined(1, "host", tuple("w" * workers)), "supervisor")
        ]
        self.abandoned = []
        self.delayed = []  # results that are still on their way
        self.observed = []
        self.zombies = []  # runs that were given up for dead, and train on
        self.failing_hook = None  # of the scheduler, which raises at its next call
        self.restart()

    @property
    def standing(self):
        return self.last.standing

    @property
    def trials(self):
        return [codec.decode(Trial, self.stored[number]) for number in sorted(self.stored)]

    def restart(self):
        self.settings = settings = load_mapping(self._keys, needs_code=False)
        setup = Setup(settings, 1, lambda: catalogue.make_searcher(settings), self._make_scheduler)
        self.engine = Engine(setup, self.last, self.trials, self.memories)
        self.engine.proposer.set_up()
        self._commit(Inputs(self.now, longest_takeover_s=40))

    def _make_scheduler(self):
        scheduler = catalogue.make_scheduler(self.settings)
        for hook in HOOKS:
            setattr(scheduler, hook, functools.partial(self._call, hook, getattr(scheduler, hook)))
        return scheduler

    def _call(self, hook, method, *arguments):
        if hook == self.failing_hook:
            self.failing_hook = None
            raise OSError("away")
        return method(*arguments)

    def decide(self, *proposals):
        """One round with all that has been posted, and then one with the searcher's answer."""
        self._commit(Inputs(self.now, self.mail, self.abandoned, list(proposals)))
        self.abandoned = []
        observed = set(itertools.chain(*self.last.observed.values()))
        self.observed += [each for each in self.mail if each.id in observed and each.queue is Queue.RESULT]
        self.mail = [each for each in self.mail if each.id not in observed]
        suggestions = []
        while len(suggestions) < self.engine.wanted() and all(isinstance(s, Suggestion) for s in suggestions):
            suggestions.append(self.engine.proposer.propose())
        if suggestions:
            self._commit(Inputs(self.now, proposals=suggestions))

    def ask(self, action, *trials):
        self.decide()
        faulted = action == "resume" and self.standing.detail
        if faulted or (action == "retry" and (self.standing.state.ended or self.standing.ending)):
            self.restart()  # as the driver does
        self.mail.append(Message(Queue.REQUEST, f"request {next(self._ids)}", Request(action, trials)))
        self.decide()

    def update(self, **keys):
        self.decide()
        self._keys |= keys
        self.restart()
        request = Request("update", revision=self.standing.revision + 1)
        self.mail.append(Message(Queue.REQUEST, f"request {next(self._ids)}", request))
        self.decide()

    def fail_searcher(self):
        self.decide(PluginFault("searcher random", "OSError: away", "Traceback"))

    def _commit(self, inputs):
        self.last = round = codec.decode(Round, codec.pack(self.engine.decide(inputs)))
        self.engine.proposer.observe(News.of(round, self.settings.objectives))
        self.stored |= {each.number: codec.pack(each) for each in round.trials}
        self.memories |= round.memories
        self.deleted |= set(round.deletions)
        self.queued |= {(each.trial, each.ticket): each for each in round.work}
        for verdict in round.verdicts:
            ticket = (verdict.trial, verdict.ticket)
            if verdict.halt:
                self.queued.pop(ticket, None)
            if run := self.runs.get(ticket):
                run.cleared = max(run.cleared, verdict.cleared)
                run.halt = verdict.halt or run.halt

    def start(self, supervisor="supervisor", ticket=None):
        ticket = ticket or min(self.queued)
        work = self.queued.pop(ticket)
        assert work.checkpoint not in self.deleted
        self.runs[ticket] = run = Run(work, work.progress.copy(), supervisor)
        self._post(run, Started(self.now, "worker", "host"))
        return run

    def start_all(self):
        while self.queued and len(self.runs) < self.workers:
            self.start()

    def advance(self, run):
        """Obey a halt, or make a step."""
        progress, work = run.progress, run.work
        if run.halt or progress.step >= self.settings.max_steps:
            if run.halt is Halt.PAUSE and run.steps:
                self.save(run)
            is_whole = progress.step >= self.settings.max_steps
            return self.end(run, Outcome.COMPLETED if is_whole else HALTED.get(run.halt, Outcome.CANCELLED))
        step = progress.step + 1
        metrics = {"loss": self.loss(work, step)}
        if progress.add(step, metrics, self.settings.scoring):
            run.best = progress.copy()
        final = step == self.settings.max_steps
        if not final and step > work.heard and (work.rungs is None or step in work.rungs):
            run.awaits = step
        run.steps.append(step)
        self._post(run, Reported(self.now, step, progress.reports, metrics, final=final))

    def save(self, run):
        self._send_best(run)
        self._post(run, Saved(self._checkpoint(run.progress), best=False))

    def end(self, run, outcome, **facts):
        self._send_best(run)
        self._post(run, Ended(self.now, outcome, "why", **facts))
        if self.runs.pop((run.work.trial, run.work.ticket), None) is None:
            self.zombies.remove(run)

    def kill(self, run):
        self.abandoned.append((run.work.trial, run.work.ticket))
        del self.runs[run.work.trial, run.work.ticket]

    def freeze(self, run):
        """Its worker is declared dead, and wakes later."""
        self.kill(run)
        self.decide()
        self.zombies.append(run)

    def deliver(self):
        self.mail += self.delayed
        self.delayed = []

    def run(self, until=lambda: False):
        """With no further mishap, until the condition holds or nothing is left to do."""
        self.deliver()
        self.decide()
        while not until() and (self.runs or self.queued):
            self.start_all()
            assert not all(each.is_waiting for each in self.runs.values()), "a verdict never came"
            for run in [each for each in self.runs.values() if not each.is_waiting]:
                self.advance(run)
            self.decide()

    def _send_best(self, run):
        if run.best:
            self._post(run, Saved(self._checkpoint(run.best), best=True))
            run.best = None

    def _checkpoint(self, progress):
        return Checkpoint(Blob(f"blob {next(self._ids)}", 1, ""), progress.copy())

    def _post(self, run, body):
        place = (run.work.trial, run.work.ticket, run.sequence)
        self.mail.append(Message(Queue.RESULT, str(place), body, run.supervisor, *place))
        run.sequence += 1
