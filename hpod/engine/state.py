"""An experiment as its driver knows it, and the round that is being decided."""

from __future__ import annotations

import copy
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hpod.engine.phases import ExperimentMachine
from hpod.model import codec
from hpod.model.experiment import Memory, Round, Standing
from hpod.model.messages import Blob, Event, Halt, Verdict
from hpod.model.states import TrialEvent, TrialState
from hpod.model.trial import Attempt, Rank, Trial
from hpod.spec.settings import Settings

_MEMBERS = "members"
_WARNINGS_KEPT = 20


@dataclass
class Member:
    """A supervisor that has joined."""

    number: int
    host: str
    workers: tuple[str, ...]
    proven: bool = False  # an attempt has reported on it
    streak: int = 0  # attempts in a row that failed before their first report
    strikes: int = 0  # those of them that then worked elsewhere
    full_disks: int = 0  # attempts that failed for want of space
    benched: bool = False


class State:
    """Trials are changed only through `touch`, which keeps the indexes right and the round complete."""

    def __init__(
        self,
        settings: Settings,
        seed: int,
        last: Round | None,
        trials: Iterable[Trial],
        memories: Mapping[str, Memory],
    ) -> None:
        self.settings = settings
        self.seed = seed
        self.standing = copy.deepcopy(last.standing) if last else Standing()
        self.machine = ExperimentMachine(self.standing)
        self.round = Round(last.number if last else -1, last.time if last else 0.0, self.standing)
        self.trials = list(trials)
        stored = codec.unpack(memories[_MEMBERS].state) if _MEMBERS in memories else {}
        self.members = {name: codec.structure(Member, each) for name, each in stored.items()}
        self.members_changed = False
        self.records_events = False
        # What trials report on their way, such as one fold's value, is not yet a result.
        self.scores_at_end = any(each.progress.fold or each.returns_score for each in self.trials)
        self.fatal: Trial | None = None  # it has shown in this round that the experiment cannot go on
        self.open: set[int] = set()  # trials with an open ticket
        self.unfinished: set[int] = set()
        self.backlog: set[int] = set()  # queued, and waiting for a ticket
        self.keepers: set[int] = set()  # ended, and holding a checkpoint or outputs
        self.ranks: dict[int, Rank] = {}
        self.runs: dict[tuple[int, bool], list[int]] = defaultdict(list)  # by (point, confirming)
        self.counts: Counter[TrialState] = Counter()
        self._holders: Counter[Blob] = Counter()
        self._touched: set[int] = set()
        self._unindexed: set[int] = set()
        self._loose: set[Blob] = set()
        for trial in self.trials:
            self.runs[trial.point, trial.confirming].append(trial.number)
            self._index(trial)

    def begin(self, now: float) -> None:
        self.round = Round(self.round.number + 1, now, self.standing)
        self.fatal = None

    def touch(self, number: int) -> Trial:
        """Call before changing a trial. The indexes leave it out until `reindex`."""
        trial = self.trials[number]
        if number not in self._unindexed:
            self._unindexed.add(number)
            self._touched.add(number)
            self.counts[trial.state] -= 1
            held = trial.blobs()
            self._holders.subtract(held)
            self._loose |= held
            trial.updated = self.round.time
        return trial

    def add_trial(self, point: int, params: dict[str, Any], confirming: bool = False) -> Trial:
        number = len(self.trials)
        digest = hashlib.sha256(f"{self.seed}:{number}".encode()).digest()
        trial = Trial(number, point, params, int.from_bytes(digest[:4], "big") >> 1, confirming)
        trial.revision = self.standing.revision
        self.trials.append(trial)
        self.runs[point, confirming].append(number)
        self.counts[trial.state] += 1
        return self.touch(number)

    def add_configuration(self, params: Mapping[str, Any]) -> list[Trial]:
        """A trial for each repeat. Names that the experiment does not declare wait to be asked for."""
        space = self.settings.space
        declared = {name: each for name, each in params.items() if name in space or name in space.constants}
        trials = [self.add_trial(self.standing.points, declared) for _ in range(self.settings.repeats)]
        self.standing.points += 1
        for trial in trials:
            trial.answers = {name: each for name, each in params.items() if name not in declared}
            if self.machine.phase.is_paused:
                trial.move(TrialEvent.PAUSE, "the experiment is paused")
        return trials

    def baselines(self) -> list[Trial]:
        return [each for each in self.trials if each.baseline]

    def missing_baseline(self) -> dict[str, Any] | None:
        """Its parameters, unless trials have them already."""
        wanted = self.settings.baseline_params
        had = (each.answers | each.params for each in self.baselines()) if wanted else ()
        is_there = any(all(each.get(name) == value for name, value in (wanted or {}).items()) for each in had)
        return None if is_there else wanted

    def reindex(self) -> None:
        best = self.standing.best
        before = None if best is None else self.ranks.get(best)
        changed = sorted(self._unindexed)
        self._unindexed.clear()
        for number in changed:
            self.trials[number].handicap = self._handicap(self.trials[number])
            self._index(self.trials[number])
        now = None if best is None else self.ranks.get(best)
        if before is not None and (now is None or now > before):
            leading = min(self.ranks.values(), default=None)
        else:
            leading = min((self.ranks[each] for each in (best, *changed) if each in self.ranks), default=None)
        objective = self.settings.objectives[0]
        self.standing.best = None if leading is None else leading[-1]
        self.standing.best_score = None if leading is None else objective.value(leading[1])

    def _handicap(self, trial: Trial) -> int:
        """A best value counts whenever it came. An early last value, or one fold's, is not yet a result."""
        max_steps = self.settings.max_steps_of(trial.params)
        if trial.state is TrialState.COMPLETED:
            return 0
        if not self.scores_at_end:
            if self.settings.scoring.mean_of_last is None or trial.state is TrialState.RUNNING:
                return 0
            if max_steps is not None and trial.progress.step >= max_steps:
                return 0
        if trial.state is TrialState.STOPPED or trial.parked:
            return 2
        # Without max_steps a trial may have no end but the experiment's.
        return int(self.scores_at_end or max_steps is not None)

    def note_scores_at_end(self) -> None:
        """The trials that have ended on their way must be ranked anew."""
        if not self.scores_at_end:
            self.scores_at_end = True
            for number in self.ranks:
                self.touch(number)

    def _index(self, trial: Trial) -> None:
        number = trial.number
        ended = trial.state.ended
        self.counts[trial.state] += 1
        self._holders.update(trial.blobs())
        for index, belongs in (
            (self.open, trial.work is not None),
            (self.unfinished, not ended),
            (self.backlog, trial.state is TrialState.QUEUED and trial.work is None),
            (self.keepers, ended and bool(trial.best or trial.outputs)),
        ):
            (index.add if belongs else index.discard)(number)
        if (rank := trial.rank(self.settings.objectives)) is None:
            self.ranks.pop(number, None)
        else:
            self.ranks[number] = rank

    def let_go(self, blob: Blob) -> None:
        """Delete it at the end of the round, unless a trial holds it."""
        self._loose.add(blob)

    def running_attempt(self, trial: Trial) -> Attempt | None:
        return trial.attempt(trial.work.ticket) if trial.work else None

    def tell(self, trial: Trial, halt: Halt | None = None, cleared: int = 0, hurry: bool = False) -> None:
        assert trial.work is not None
        attempt = self.running_attempt(trial)
        supervisor = attempt.supervisor if attempt else None
        self.round.verdicts.append(Verdict(trial.number, trial.work.ticket, supervisor, cleared, halt, hurry))

    def emit(self, kind: str, trial: int = -1, **data: Any) -> None:
        if self.records_events:
            self.round.events.append(Event(kind, trial, data))

    def warn(self, text: str) -> None:
        if text not in self.standing.warnings:
            self.standing.warnings = [*self.standing.warnings, text][-_WARNINGS_KEPT:]

    def finish(self) -> Round:
        self.reindex()
        round = self.round
        standing = self.standing
        round.trials = [self.trials[number] for number in sorted(self._touched)]
        round.deletions = sorted(
            (each for each in self._loose if self._holders[each] <= 0), key=lambda b: b.id
        )
        for blob in round.deletions:
            del self._holders[blob]
        if self.members_changed:
            round.memories[_MEMBERS] = Memory(round.number, codec.pack(self.members))
            standing.benched = tuple(name for name, member in self.members.items() if member.benched)
        self._touched = set()
        self._loose = set()
        self.members_changed = False
        standing.counts = {each.value: self.counts[each] for each in TrialState}
        standing.open_tickets = len(self.open)
        round.standing = copy.copy(standing)
        return round
