"""An experiment, with workers on this machine, whose trials put questions to the process that runs it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hpod.client.client import Client, store_of, submit_project
from hpod.client.experiment import Experiment
from hpod.client.project import prepare
from hpod.local import connecting
from hpod.local.progress import Progress
from hpod.local.workers import LocalWorkers
from hpod.model.errors import BrokerAwayError, HpodError, HpodWarning
from hpod.model.experiment import EarlierTrial
from hpod.model.messages import Request
from hpod.results.trial import TrialResult
from hpod.store.questions import Question, question_topic
from hpod.worker.options import WorkerOptions

_RETRY_S = 0.25


class SearchEndedError(HpodError):
    """No trial will ask or end any more."""


@contextlib.contextmanager
def start(
    function: Callable[..., Any],
    keys: Mapping[str, Any],
    workers: int | None,
    earlier: Sequence[EarlierTrial],
) -> Iterator[Conversation]:
    """On leaving, the search is ended. `workers` of None is one for each GPU, or else for each core."""
    connecting.launch(None)
    local_workers = LocalWorkers()
    try:
        has_gpu = bool(WorkerOptions().layout().devices)
        options = WorkerOptions(None, workers, has_gpu and (workers or 1) > 1, cpu=not has_gpu)
        places = workers or len(options.layout().groups()) or 1
        # A trial that began out of turn would wait for its answer, and keep a retry from the worker.
        project = prepare(function, (), {**keys, "max_concurrent": places})
        project = dataclasses.replace(project, named=False, always_new=True, earlier=tuple(earlier))
        client = connecting.connect()
        experiment, _ = submit_project(client, project, fresh=True)
        conversation = Conversation(client, experiment, local_workers, places)
        try:
            conversation.serve(dataclasses.replace(options, experiment=experiment.name))
            if workers is None:
                conversation.use_all_workers()
            yield conversation
        finally:
            conversation.close()
    finally:
        local_workers.dismiss()


class Conversation:
    """Its methods may be called from several threads, each for a trial of its own."""

    def __init__(
        self, client: Client, experiment: Experiment, local_workers: LocalWorkers, places: int
    ) -> None:
        self.experiment = experiment
        self.places = places  # the trials that can run at once
        self._client = client
        self._store = store_of(client)
        self._local_workers = local_workers
        self._lock = threading.Lock()
        self._inboxes: dict[int, queue.SimpleQueue[Any]] = collections.defaultdict(queue.SimpleQueue)
        self._latest: dict[str, int] = {}  # by work message, the last question that was delivered
        self._last_words: dict[int, bytes] = {}
        self._ended: dict[int, TrialResult] = {}
        self._cursor = 0
        self._over: SearchEndedError | None = None
        self._closed = False
        self._begun = threading.Event()
        self._listening = self._store.bell.listen([question_topic(experiment.id)], self._hear)
        self._follower = threading.Thread(target=self._follow, name="conversation", daemon=True)

    def serve(self, options: WorkerOptions) -> None:
        """Returns once a first trial has started, or never will."""
        for warning in options.layout().warnings:
            warnings.warn(warning, HpodWarning, stacklevel=6)
        self._local_workers.serve(options)
        self._follower.start()
        self._begun.wait()

    def use_all_workers(self) -> None:
        """Count those of other machines too."""
        joined = len(self.experiment.status(queues=False).workers)
        if joined > self.places and not self._over:
            self.experiment.update(max_concurrent=joined)
            self.places = joined

    def next(self, trial: int) -> Question | TrialResult:
        """Its next question, or the trial if it has ended. Raises SearchEndedError if neither can come."""
        with self._lock:
            inbox = self._inboxes[trial]
            if self._over and inbox.empty():
                raise self._over
        if isinstance(found := inbox.get(), SearchEndedError):
            raise found
        assert isinstance(found, (Question, TrialResult))
        return found

    def answer(self, question: Question, body: bytes) -> None:
        while not self._over:
            with contextlib.suppress(BrokerAwayError):
                return self._store.questions.answer(question, body)
            time.sleep(_RETRY_S)

    def conclude(self, question: Question, body: bytes) -> None:
        """Give this answer also to whatever a later attempt of the trial asks."""
        with self._lock:
            self._last_words[question.trial] = body
            inbox = self._inboxes.pop(question.trial)
        waiting = [inbox.get() for _ in range(inbox.qsize())]
        for each in (question, *waiting):
            if isinstance(each, Question):
                self.answer(each, body)

    def concluded(self) -> list[TrialResult]:
        """Those trials, once hpod has recorded their ends."""
        while not self._over and not self._last_words.keys() <= self._ended.keys():
            time.sleep(0.02)
            with contextlib.suppress(BrokerAwayError):
                self._collect_ends()
        return [self._ended[number] for number in sorted(self._last_words) if number in self._ended]

    def close(self) -> None:
        self._listening.set()
        with contextlib.suppress(HpodError):
            if not self._over:
                self._store.queues.post_request(
                    self.experiment.id, Request("finish", reason="its study ended")
                )
                # Workers that left sooner would hand their trials back, and leave the experiment running.
                self.experiment.wait(self._store.settings().lease_s)
        self._closed = True
        self._end(SearchEndedError(f"{self.experiment.name} has ended."))

    def _hear(self, work: str) -> None:
        with contextlib.suppress(HpodError):  # the next look finds what is missed here
            self._deliver(self._store.questions.unanswered(self.experiment.id, work or None))

    def _deliver(self, questions: Sequence[Question]) -> None:
        for question in questions:
            with self._lock:
                last_word = self._last_words.get(question.trial)
                if last_word is None and question.number > self._latest.get(question.work, 0):
                    self._latest[question.work] = question.number
                    self._inboxes[question.trial].put(question)
            if last_word is not None:
                self._store.questions.answer(question, last_word)
            self._begun.set()

    def _collect_ends(self) -> None:
        changed, self._cursor = self.experiment.changes(self._cursor)
        with self._lock:
            for trial in changed:
                if trial.state.ended and trial.number not in self._ended:
                    self._ended[trial.number] = trial
                    if trial.number not in self._last_words:
                        self._inboxes[trial.number].put(trial)
                    self._begun.set()

    def _look(self) -> None:
        if self._closed:
            raise SearchEndedError
        self._local_workers.keep_going()
        with contextlib.suppress(BrokerAwayError):
            waiting = self._store.questions.unanswered(self.experiment.id)
            self._store.questions.keep_waiting(waiting)
            self._deliver(waiting)
            self._collect_ends()

    def _follow(self) -> None:
        try:
            status = Progress(None).follow(self.experiment, tick=self._look)
            self._collect_ends()
            status.raise_if_failed()
            why = f"{status.name} is {status.state}: {status.reason}"
        except Exception as error:  # the threads that wait raise it
            why = str(error)
        self._end(SearchEndedError(why))

    def _end(self, why: SearchEndedError) -> None:
        with self._lock:
            self._over = self._over or why
            for inbox in self._inboxes.values():
                inbox.put(self._over)
        self._begun.set()
