"""The data of each view. The server sends it as JSON, and the report has it built in."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import heapq
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from hpod.client.client import Client
from hpod.client.dashboard_access import keep_broker, may_control
from hpod.client.experiment import Experiment, source_of
from hpod.client.reading import DeletedError, OutputCursor
from hpod.client.status import Status
from hpod.dashboard import accounts
from hpod.dashboard.details import output, trial_details
from hpod.dashboard.explainer import basis_of
from hpod.dashboard.ledger import Ledger
from hpod.dashboard.reasons import in_hindsight
from hpod.model.errors import HpodError
from hpod.model.states import ExperimentState
from hpod.results import ranking
from hpod.results.formats import strict
from hpod.results.trial import TrialResult, record_of
from hpod.search.discovery import space_of

Data = dict[str, Any]

LOG_BYTES = 256 << 10
MOST_ATTEMPTS = 1500
_MOST_LEDGERS = 12
_ON_THE_TIMELINE = 6
_EXPLAINING_S = 0.1


class Views:
    """Safe to share between threads."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._ledgers: OrderedDict[str, Ledger] = OrderedDict()
        self._listed: dict[str, tuple[Experiment, int, Data]] = {}
        self._may_control = may_control(client)

    def find(self, name: str) -> Experiment:
        keep_broker(self._client)
        return self._client.experiment(name)

    @contextlib.contextmanager
    def _fresh(self, experiment: Experiment) -> Iterator[Ledger]:
        # By id: a name may be deleted and given to another experiment.
        ledger = self._ledgers.get(experiment.id) or Ledger(experiment)
        with self._lock:
            ledger = self._ledgers.setdefault(experiment.id, ledger)
            self._ledgers.move_to_end(experiment.id)
            if len(self._ledgers) > _MOST_LEDGERS:
                self._ledgers.popitem(last=False)
        with ledger.lock:
            ledger.refresh()
            yield ledger

    def warm_up(self) -> None:
        """Read the newest experiment, the likeliest to be opened. An error is left for a page to meet."""
        with contextlib.suppress(HpodError):
            for newest in self._client.experiments()[-1:]:
                with self._fresh(newest) as ledger:
                    ledger.derived("analysis", functools.partial(_analysis, ledger))

    def experiments(self) -> Data:
        """Newest first. One that has ended is read again only if its journal has grown."""
        keep_broker(self._client)
        listed = {}
        for found in reversed(self._client.experiments()):
            experiment, seen, summary = self._listed.get(found.id, (found, -1, {}))
            with contextlib.suppress(DeletedError):
                if (cursor := source_of(experiment).cursor()) != seen or not summary["ended"]:
                    summary = _summary(experiment, experiment.status(queues=False))
                listed[found.id] = (experiment, cursor, summary)
        self._listed = listed
        return {"experiments": [summary for _, _, summary in listed.values()]}

    def experiment(
        self,
        name: str,
        mark: str = "",
        metrics: Collection[int] = (),
        patience_s: float | None = _EXPLAINING_S,
    ) -> Data:
        """With only the rows that changed after `mark`, unless `whole`. They carry the `metrics` too.

        The explanation is the one before, if a new one is not ready within `patience_s`.
        """
        with self._fresh(self.find(name)) as ledger:
            changed = ledger.since(mark)
            carried = ledger.rows.carried(metrics)
            trials = list(ledger.trials.values())
            overview = ledger.overview
            space = ledger.derived("space", lambda: space_of(overview.settings.space, trials))
            data = {
                **self._heading(ledger, ledger.experiment.status(queues=False)),
                **ledger.derived("analysis", lambda: _analysis(ledger)),
                "mark": ledger.mark,
                "whole": changed is None,
                "rows": [ledger.rows.row(each, carried) for each in (trials if changed is None else changed)],
                "parameters": ledger.rows.parameters(space),
                "metrics": ledger.rows.metrics,
                "carried": list(carried),
            }
            explainer = ledger.explainer
            explainer.follow(trials, overview, ledger.derived("basis", lambda: basis_of(trials, overview)))
        return data | {"explanation": explainer.latest(patience_s)}

    def _heading(self, ledger: Ledger, status: Status) -> Data:
        return {"summary": _summary(ledger.experiment, status), "may_control": self._may_control}

    def curves(self, name: str, metric: str, numbers: Sequence[int]) -> Data:
        with self._fresh(self.find(name)) as ledger:
            trials = (ledger.trials[each] for each in numbers if each in ledger.trials)
            return {"lines": [{"number": each.number, **ledger.curves.line(each, metric)} for each in trials]}

    def trial(self, name: str, number: int) -> Data:
        with self._fresh(self.find(name)) as ledger:
            record = ledger.trials.get(number) or record_of(ledger.experiment.trial(number))
            status = ledger.experiment.status(queues=False)
            return self._heading(ledger, status) | trial_details(ledger, record, status)

    def log(self, name: str, number: int, cursor: OutputCursor) -> Data:
        experiment = self.find(name)
        return output(source_of(experiment), record_of(experiment.trial(number)), cursor, LOG_BYTES)

    def trials_and_logs(self, name: str, numbers: Sequence[int], log_bytes: int) -> Data:
        """`trial` and `log` for each of `numbers`, from one look at the experiment."""
        with self._fresh(self.find(name)) as ledger:
            status = ledger.experiment.status(queues=False)
            heading = self._heading(ledger, status)
            records = [ledger.trials[each] for each in numbers]
            return {
                "trials": {each.number: heading | trial_details(ledger, each, status) for each in records},
                "logs": {
                    each.number: output(ledger.source, each, OutputCursor(), log_bytes) for each in records
                },
            }

    def fleet(self, name: str | None = None) -> Data:
        """For one experiment, or else for the newest few, those that have not ended first."""
        if name is None:
            listed = sorted(self.experiments()["experiments"], key=lambda each: each["ended"])
            names = [each["name"] for each in listed[:_ON_THE_TIMELINE]]
            wanted = {each.name: each for each in self._client.experiments()}
            chosen = [wanted[each] for each in names if each in wanted]
        else:
            chosen = [self.find(name)]
        shares = []
        for experiment in chosen:
            with contextlib.suppress(*[DeletedError] * (name is None)), self._fresh(experiment) as ledger:
                shares.append(self._share(ledger))
        attempts = [attempt for each in shares for attempt in each.pop("attempts")]
        return {
            "experiments": shares,
            "attempts": heapq.nlargest(MOST_ATTEMPTS, attempts, key=lambda a: (not a["ended"], a["started"])),
            "supervisors": strict([dataclasses.asdict(each) for each in self._client.fleet()]),
            "now": time.time(),
        }

    def _share(self, ledger: Ledger) -> Data:
        status = ledger.experiment.status()
        return {
            **self._heading(ledger, status),
            "compute": ledger.derived("compute", lambda: _compute(ledger)),
            "queues": {queue: vars(depth) for queue, depth in status.queues.items()},
            "driver": status.driver and vars(status.driver),
            "attempts": ledger.derived("attempts", lambda: _attempts(ledger)),
            "attempt_count": sum(len(each.attempts) for each in ledger.trials.values()),
        }


def _summary(experiment: Experiment, status: Status) -> Data:
    source = source_of(experiment)
    settings = source.settings(status.revision)
    recent = accounts.recent_trials(source, status)
    said = f"{status.reason} {status.waiting or ''}"
    plain = ("name", "state", "reason", "detail", "waiting", "trials", "budget", "seconds", "created", "pool")
    return {key: getattr(status, key) for key in plain} | {
        "id": experiment.id,
        "ended": status.state.ended,
        "ended_trials": status.ended_trials,
        "retryable": status.trials["failed"]
        + status.trials["cancelled"] * (status.state is ExperimentState.FAILED),
        "share": accounts.share_used(status, settings),
        "seconds_left": accounts.seconds_left(status, settings, recent, time.time()),
        "best": status.best and vars(status.best),
        "objectives": [vars(each) for each in settings.objectives],
        "workers": len(status.workers),
        "warnings": [each for each in status.warnings if each not in said],
    }


def _compute(ledger: Ledger) -> Data:
    return accounts.compute(ledger.trials.values(), ledger.overview.settings.max_steps_of)


def _analysis(ledger: Ledger) -> Data:
    overview = ledger.overview
    trials = ledger.trials.values()
    objectives = overview.objectives
    results = (TrialResult(each, overview, ledger.source) for each in trials)
    return {
        "compute": _compute(ledger),
        "rungs": sorted({rung for each in trials for rung in each.rungs}),
        "front": [each.number for each in ranking.pareto(results, objectives)] if len(objectives) > 1 else [],
    }


def _attempts(ledger: Ledger) -> list[Data]:
    every = (
        (trial, index, each) for trial in ledger.trials.values() for index, each in enumerate(trial.attempts)
    )
    newest = heapq.nlargest(MOST_ATTEMPTS, every, key=lambda found: (not found[2].ended, found[2].started))
    return [
        {"experiment": ledger.experiment.name, "trial": trial.number, "attempt": index + 1}
        | {key: getattr(each, key) for key in ("worker", "host", "devices", "started", "ended", "outcome")}
        | {"reason": in_hindsight(each.reason)[:200], "from_step": each.from_step}
        | {"baseline": trial.baseline}
        for trial, index, each in newest
    ]
