"""The base of callbacks, and what their hooks are shown. Names and keywords are Ray Tune's."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpod.model import codec
from hpod.model.errors import HpodWarning, InputError, did_you_mean
from hpod.model.experiment import Memory
from hpod.model.messages import Blob
from hpod.model.states import TrialState

_FILES = "callback files "


@dataclasses.dataclass(eq=False, repr=False)
class CallbackTrial:
    """A trial at the end of the round being told. It stays one object while a driver lives."""

    number: int
    _folder: Callable[[int], Path]
    trial_id: str = ""
    tag: str = ""
    params: dict[str, Any] = dataclasses.field(default_factory=dict)  # flat, with dotted names
    config: dict[str, Any] = dataclasses.field(default_factory=dict)
    state: TrialState = TrialState.QUEUED
    reason: str = ""
    traceback: str = ""  # of its last attempt
    attempt: int = 0
    step: int = 0
    score: float | None = None
    last_result: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def dir(self) -> Path:
        """A folder on the driver's machine, whose files are kept and exported with the trial."""
        return self._folder(self.number)

    @property
    def local_path(self) -> str:
        return str(self.dir)

    @property
    def experiment_tag(self) -> str:
        return self.tag

    def __repr__(self) -> str:
        return f"trial {self.number}"


@dataclasses.dataclass(frozen=True)
class CallbackCheckpoint:
    step: int
    size: int  # bytes


Trials = Sequence[CallbackTrial]


class Callback:
    """The base of callbacks, which hear what happens in an experiment. The hooks are Ray Tune's.

    Hooks run in the driver, in a thread of their own, and are called with keywords. `iteration` is the
    driver's round, `trials` holds all trials, and `trial` is the one concerned. Always accept `**info`,
    which holds any further keywords.

    A trial has `number`, `trial_id`, `tag` (or `experiment_tag`), `params`, `config`, `state`, `reason`,
    `traceback`, `attempt`, `step`, `score`, `last_result` and `dir` (or `local_path`). They show the end of
    the round, which can be ahead of the event.

    Files that you write in `trial.dir` are exported to the trial's `callbacks/` folder. The folder is
    uploaded whole when it changes, so keep it small, and flush a file that stays open.

    Example:
        class Announce(hpod.Callback):
            def on_trial_complete(self, iteration, trials, trial, **info):
                print(trial.number, trial.score)

        hpod.run("experiment.yaml", callbacks=[Announce()])
    """

    _stop_reason: str | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for text in misspelt_hooks(cls, vars(cls)):
            warnings.warn(text, HpodWarning, stacklevel=2)

    def setup(
        self,
        stop: str | None = None,
        num_samples: int | None = None,
        total_num_samples: int | None = None,
        **info: Any,
    ) -> None:
        """Called first, by every driver and after every update.

        Args:
            stop: The text of the experiment's `stop` expression.
            num_samples: The budget of configurations, or -1 if it is unlimited.
            total_num_samples: That budget times `repeats`, or -1.
            **info: It has `experiment`, `experiment_id`, `objectives`, `max_steps`, `step_budget` and
                `time_budget_s`.
        """

    def on_step_begin(self, iteration: int, trials: Trials, **info: Any) -> None:
        """A round in which something happened is about to be told."""

    def on_step_end(self, iteration: int, trials: Trials, **info: Any) -> None:
        """That round has been told."""

    def on_trial_start(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """An attempt started."""

    def on_trial_restore(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """That attempt started from a checkpoint."""

    def on_trial_result(
        self, iteration: int, trials: Trials, trial: CallbackTrial, result: dict[str, Any], **info: Any
    ) -> None:
        """A trial reported. Steps that it repeats after a resume are not told again.

        Args:
            result: The report's metrics, as `result["val"]["loss"]` or `result["val/loss"]`. Beside them
                are `trial_id`, `experiment_tag`, `step`, `training_iteration`, `done`, `config`,
                `timestamp`, `date`, `time_this_iter_s`, `time_total_s`, `hostname` and `pid`. `done` can
                miss an end, so use `on_trial_complete` for that.
            **info: Its `metrics` has the metrics alone, by their flat names.
        """

    def on_checkpoint(
        self,
        iteration: int,
        trials: Trials,
        trial: CallbackTrial,
        checkpoint: CallbackCheckpoint,
        **info: Any,
    ) -> None:
        """A checkpoint was stored, perhaps after later results were told.

        Args:
            checkpoint: It has the `step`, and the `size` in bytes.
        """

    def on_trial_save(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """Follows `on_checkpoint`."""

    def on_trial_recover(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """An attempt failed or was lost, and the trial will run again."""

    def on_trial_complete(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """A trial that had started is completed, stopped or cancelled."""

    def on_trial_error(self, iteration: int, trials: Trials, trial: CallbackTrial, **info: Any) -> None:
        """A trial failed for good."""

    def on_experiment_end(self, trials: Trials, **info: Any) -> None:
        """Every trial has ended. `info` has `state`, `reason` and `best`."""

    def get_state(self) -> Any:
        """Return plain data (dicts, lists, numbers, text, bytes) from which `set_state` can carry on."""
        return None

    def set_state(self, state: Any) -> None:
        """Called after `setup`, if a state was saved.

        Args:
            state: What `get_state` returned.
        """

    def stop_experiment(self, reason: str = "") -> None:
        """End the search and cancel its running trials, once the current round has been told.

        The experiment then counts as completed. A few more trials may finish meanwhile.

        Args:
            reason: Why, in words that `hpod status` shows.
        """
        self._stop_reason = str(reason)


HOOKS = ("setup", *(name for name in vars(Callback) if name.startswith("on_")))


def misspelt_hooks(kind: type, names: Iterable[str]) -> list[str]:
    return [
        f"{kind.__name__}.{name} is not a hook, so it is never called."
        + (did_you_mean(name, HOOKS) or f" The hooks are {', '.join(HOOKS)}.")
        for name in names
        if name.startswith("on_") and name not in HOOKS and callable(getattr(kind, name))
    ]


def _warn(name: str, hook: str, error: BaseException) -> None:
    message = f"The callback {name} raised {type(error).__name__} in {hook}: {error}"
    warnings.warn(message, HpodWarning, stacklevel=4)


class CallbackList(Callback):
    """A callback that calls several in order. If one raises, the others still hear.

    Args:
        callbacks: The callbacks. Their states are kept by name: a mapping's keys, or else each class's
            name, numbered where it repeats.
        on_error: Called with the callback's name, the hook's name and the error. By default it warns.
    """

    def __init__(
        self,
        callbacks: Iterable[Callback] | Mapping[str, Callback] = (),
        on_error: Callable[[str, str, BaseException], None] = _warn,
    ) -> None:
        self._named = dict(callbacks) if isinstance(callbacks, Mapping) else dict(_by_class(callbacks))
        self._report = on_error
        for callback in self._named.values():
            if not isinstance(callback, Callback):
                raise InputError(f"{callback!r} is not a callback. Pass an instance of an hpod.Callback.")

    def __len__(self) -> int:
        return len(self._named)

    def __getitem__(self, index: int) -> Callback:
        return list(self._named.values())[index]

    def __iter__(self) -> Iterator[Callback]:
        return iter(self._named.values())

    def _call(self, name: str, hook: str, /, *arguments: Any, **keywords: Any) -> Any:
        callback = self._named[name]
        try:
            return getattr(callback, hook)(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            self._report(name, hook, error)
            return None
        finally:
            if (reason := callback._stop_reason) is not None:
                callback._stop_reason = None
                self._stop_reason = self._stop_reason or reason or f"the callback {name} stopped it"

    def get_state(self) -> dict[str, Any]:
        states = {name: self._call(name, "get_state") for name in self._named}
        return {name: state for name, state in states.items() if state is not None}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name in self._named:
            if name in state:
                self._call(name, "set_state", state[name])


def take_stop(callback: Callback) -> str | None:
    """The reason given to `stop_experiment` since this was last asked."""
    reason = callback._stop_reason
    callback._stop_reason = None
    return reason


def files_memory(number: int) -> str:
    """The name of the memory that holds the archive of a trial's `dir`."""
    return f"{_FILES}{number}"


def stored_files(memories: Mapping[str, Memory]) -> dict[int, Blob]:
    """What callbacks wrote, by trial number."""
    return {
        int(name.removeprefix(_FILES)): codec.decode(Blob, memory.state)
        for name, memory in memories.items()
        if name.startswith(_FILES)
    }


def _by_class(callbacks: Iterable[Callback]) -> Iterator[tuple[str, Callback]]:
    seen: Counter[str] = Counter()
    for callback in callbacks:
        name = type(callback).__name__
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}", callback


def _forwarding(hook: str) -> Callable[..., None]:
    def forward(self: CallbackList, /, *arguments: Any, **keywords: Any) -> None:
        for name in self._named:
            # Each gets a result of its own, so that one that edits it cannot mislead the next.
            own = {"result": copy.deepcopy(keywords["result"])} if "result" in keywords else {}
            self._call(name, hook, *arguments, **keywords | own)

    forward.__name__ = hook
    forward.__doc__ = getattr(Callback, hook).__doc__
    return forward


# Made from the base's own methods, so that a new hook cannot be forgotten here.
for _hook in HOOKS:
    setattr(CallbackList, _hook, _forwarding(_hook))
