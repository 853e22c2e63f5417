"""The experiment's callbacks, beside the loop.

Their states, their files and the last round that they heard are committed together. So after a crash a hook
may fire again, but on a state and on files that have not seen it.
"""

from __future__ import annotations

import itertools
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.driver.callback_files import CallbackFiles
from hpod.driver.callback_views import Glimpse
from hpod.driver.plugin_threads import Outbox, PluginThread, Stopwatch
from hpod.engine.state import State
from hpod.integrations import catalogue
from hpod.model import codec
from hpod.model.callbacks import (
    Callback,
    CallbackCheckpoint,
    CallbackList,
    CallbackTrial,
    misspelt_hooks,
    take_stop,
)
from hpod.model.errors import HpodError
from hpod.model.experiment import Memory, Round, Standing
from hpod.model.messages import Event, Request
from hpod.model.states import TrialState
from hpod.store.store import Store

_CURSOR = "callbacks"
_STATE = "callback state "
_SAVING_SHARE = 0.1  # of the thread's time, at most, goes to saving states and files
_HANDOVER_S = 30.0  # not for ever: an update is also how a callback that hangs is mended


@dataclass(frozen=True)
class _News:
    round: int
    standing: Standing
    trials: list[Glimpse]
    events: list[Event]
    memories: dict[str, Memory]


class _Watched(CallbackList):
    def __init__(
        self,
        callbacks: Mapping[str, Callback],
        stopwatch: Stopwatch,
        on_error: Callable[[str, str, BaseException], None],
    ) -> None:
        super().__init__(callbacks, on_error)
        self._stopwatch = stopwatch
        self.silenced = False
        self.round = -1  # that they are being told of

    def _call(self, name: str, hook: str, /, *arguments: Any, **keywords: Any) -> Any:
        if self.silenced:
            return None
        with self._stopwatch.timing(f"callback {name}", (hook, self.round)):
            return super()._call(name, hook, *arguments, **keywords)


class Calling(PluginThread[_News]):
    def __init__(
        self,
        store: Store,
        experiment: str,
        state: State,
        memories: Mapping[str, Memory],
        files: CallbackFiles,
        wake: Callable[[], None],
        replaced: Sequence[PluginThread[Any]] = (),
    ) -> None:
        super().__init__("callbacks", wake)
        self._ended: threading.Event = threading.Event()
        self._predecessors = [each._ended for each in replaced if isinstance(each, Calling)]
        self._store = store
        self._experiment = experiment
        self._settings = state.settings
        self._memories = memories
        self._built_after = state.round.number
        self._dormant = state.standing.state.ended
        self._glimpses = {each.number: Glimpse.of(each, state.settings) for each in state.trials}
        self._trials: list[CallbackTrial] = []
        self._result_times: dict[int, float] = {}
        self._files = files
        self._callbacks: _Watched | None = None
        self._heard = self._saved = memories[_CURSOR].round if _CURSOR in memories else -1
        self._states: dict[str, bytes] = {}
        self._unsaved = False
        self._save_due = 0.0
        self._blamed: set[tuple[str, str]] = set()

    def digest(self, round: Round) -> _News:
        trials = [Glimpse.of(each, self._settings) for each in round.trials]
        return _News(round.number, round.standing, trials, round.events, round.memories)

    def _run(self) -> None:
        try:
            # The callbacks that an update replaces may be in the middle of a hook.
            for ended in self._predecessors:
                ended.wait(_HANDOVER_S)
            if not self._stopped:
                super()._run()
        finally:
            self._files.close()
            self._ended.set()

    def set_up(self) -> None:
        self._show(list(self._glimpses.values()))
        # A driver that only tidies up after the end has nothing to tell, and so builds no callback.
        if not self._dormant:
            self._build()
        self._files.find_leftovers(self._memories)
        missed = self._store.journal.rounds(self._experiment, self._heard)
        for round in itertools.takewhile(lambda each: each.number <= self._built_after, missed):
            self.hear([self.digest(round)])

    def stop(self) -> None:
        super().stop()
        if self._callbacks is not None:
            self._callbacks.silenced = True
        self._files.close()  # here too, since a driver exits without waiting for its threads

    def patience_s(self) -> float | None:
        return max(0.0, self._save_due - time.monotonic()) if self._unsaved else None

    def hear(self, news: list[_News]) -> None:
        for each in news:
            if self._stopped:
                return
            self._show(each.trials)
            self._files.committed(each.memories)
            if each.events:
                self._tell(each)
            self._heard = each.round
            if each.standing.closing == each.round or not each.standing.needs_driver:
                self._save(everything=True)
            elif time.monotonic() >= self._save_due:
                self._save()
        if not news:
            self._save()
        self.deliver(Outbox(heard=self._saved if self._unsaved else self._heard))

    def _build(self) -> _Watched:
        settings = self._settings
        made = []
        for plugin in settings.callbacks:
            self.name = f"callback {plugin.name}"  # a fault here is put down to it, and pauses the experiment
            try:
                with self.stopwatch.watching(self.name, "construction"):
                    made.append((plugin, catalogue.make_callback(plugin)))
            except Exception as error:
                self._blame(plugin.name, "its construction", error)  # a search that has ended cannot pause
                raise
        self.name = _CURSOR
        for _, callback in made:
            self.deliver(Outbox(warnings=misspelt_hooks(type(callback), dir(type(callback)))))
        self._callbacks = callbacks = _Watched(catalogue.by_name(made), self.stopwatch, self._blame)
        record = self._store.experiments.by_id(self._experiment)
        budget = -1 if settings.trials is None else settings.trials
        callbacks.setup(
            stop=settings.stop.text if settings.stop else None,
            num_samples=budget,
            total_num_samples=budget if settings.trials is None else budget * settings.repeats,
            experiment=record.name if record else settings.name,
            experiment_id=self._experiment,
            objectives={each.name: "max" if each.maximize else "min" for each in settings.objectives},
            max_steps=settings.max_steps,
            step_budget=settings.step_budget,
            time_budget_s=settings.time_budget_s,
        )
        stored = {name: each.state for name, each in self._memories.items() if name.startswith(_STATE)}
        callbacks.set_state({name.removeprefix(_STATE): codec.unpack(each) for name, each in stored.items()})
        self._states = stored
        self._heed_stop(callbacks)
        return callbacks

    def _show(self, glimpses: list[Glimpse]) -> None:
        for glimpse in glimpses:
            if glimpse.number == len(self._trials):
                self._trials.append(CallbackTrial(glimpse.number, self._files.folder))
            self._glimpses[glimpse.number] = glimpse
            glimpse.show(self._trials[glimpse.number], self._settings)

    def _tell(self, news: _News) -> None:
        callbacks = self._build() if self._callbacks is None else self._callbacks
        callbacks.round = news.round
        common: dict[str, Any] = {"iteration": news.round, "trials": list(self._trials)}
        if events := [each for each in news.events if each.trial >= 0]:
            callbacks.on_step_begin(**common)
            for event in events:
                self._tell_event(callbacks, event, common | {"trial": self._trials[event.trial]})
            callbacks.on_step_end(**common)
        if any(each.kind == "experiment_end" for each in news.events):
            standing = news.standing
            best = None if standing.best is None else self._trials[standing.best]
            callbacks.on_experiment_end(
                trials=common["trials"], state=standing.ending, reason=standing.reason, best=best
            )
            take_stop(callbacks)
        self._heed_stop(callbacks)
        self._unsaved = True

    def _tell_event(self, callbacks: CallbackList, event: Event, about: dict[str, Any]) -> None:
        trial = self._trials[event.trial]
        data = event.data
        if event.kind == "start":
            callbacks.on_trial_start(**about)
            if data["restored"]:
                callbacks.on_trial_restore(**about)
        elif event.kind == "result":
            previous = self._result_times.get(trial.number, 0.0)
            self._result_times[trial.number] = data["time"]
            trial.last_result = self._glimpses[trial.number].result(trial, data, previous)
            callbacks.on_trial_result(**about, result=trial.last_result, metrics=data["metrics"])
        elif event.kind == "save":
            callbacks.on_checkpoint(**about, checkpoint=CallbackCheckpoint(data["step"], data["size"]))
            callbacks.on_trial_save(**about)
        elif event.kind == "recover":
            callbacks.on_trial_recover(**about)
        elif event.kind == "end" and trial.attempt:
            # Not the trial's own state, which a retry in the same round would have changed again.
            failed = data["state"] == TrialState.FAILED.value
            (callbacks.on_trial_error if failed else callbacks.on_trial_complete)(**about)

    def _heed_stop(self, callbacks: CallbackList) -> None:
        # Posted before the state that asked for it is saved, so that a crash repeats it rather than loses it.
        if (reason := take_stop(callbacks)) is not None:
            self._store.queues.post_request(self._experiment, Request("finish", reason=reason))

    def _save(self, everything: bool = False) -> None:
        if not self._unsaved or self._callbacks is None or self._stopped:
            return
        start = time.monotonic()
        memories = {_CURSOR: Memory(self._heard, b"")}
        for name, state in self._callbacks.get_state().items():
            try:
                packed = codec.pack(state)
            except (TypeError, ValueError) as error:
                self._blame(name, "get_state", HpodError(f"{error}. Return dicts, lists, numbers and text"))
                continue
            if packed != self._states.get(_STATE + name):
                memories[_STATE + name] = Memory(self._heard, packed)
                self._states[_STATE + name] = packed
        unfinished = {each.number for each in self._trials if not each.state.ended}
        memories |= self._files.store(self._heard, unfinished, everything, self._warn)
        self.deliver(Outbox(memories=memories, heard=self._heard))
        self._saved = self._heard
        self._unsaved = False
        self._save_due = start + (time.monotonic() - start) / _SAVING_SHARE

    def _blame(self, name: str, hook: str, error: BaseException) -> None:
        """Once for each hook, since one that fails usually fails every time."""
        if (name, hook) in self._blamed:
            return
        self._blamed.add((name, hook))
        traceback.print_exception(error, file=sys.stderr)
        frames = [] if isinstance(error, HpodError) else traceback.extract_tb(error.__traceback__)[1:]
        place = f" ({frames[0].filename.rpartition('/code/')[2]}:{frames[0].lineno})" if frames else ""
        what = str(error) if isinstance(error, HpodError) else f"{type(error).__name__}: {error}"
        self._warn(f"The callback {name} failed in {hook}{place}: {what[:500].rstrip('.')}.")

    def _warn(self, text: str) -> None:
        self.deliver(Outbox(warnings=[text]))
