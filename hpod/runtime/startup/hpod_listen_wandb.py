"""What is logged to a W&B run: its history, with the steps that the script gives, and its summary."""

from __future__ import annotations

import fnmatch
import functools
import importlib
import sys
import weakref
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from hpod.runtime.startup.hpod_listen import Tap

_sweep = importlib.import_module(f"{__name__}_sweep")
# Lightning and Hugging Face choose these for the charts. The script has given no step.
_TRAINERS_STEPS = ("trainer/global_step", "train/global_step")
_SUMMARIES = ("min", "max", "last", "best")


def attach(tap: Tap) -> None:
    sweep = _sweep.Sweep(tap)
    tap.after_import("wandb", sweep.attach)
    tap.after_import("wandb", _Runs(tap, sweep).attach)


class _Definitions:
    """What `define_metric` has been told in one run."""

    def __init__(self) -> None:
        self.axes: dict[str, str] = {}  # the step's metric, by name or pattern
        self.last: dict[str, Any] = {}
        self.summarised: set[str] = set()

    def axis_of(self, name: str) -> str:
        patterns = [each for each in self.axes if fnmatch.fnmatchcase(name, each)]
        return self.axes.get(name) or self.axes.get(max(patterns, key=len, default=""), "")


class _Runs:
    """The methods that hear a call have its parameters' names."""

    def __init__(self, tap: Tap, sweep: Any) -> None:
        self._sweep = sweep
        self._tap = tap
        self._wrap = functools.partial(tap.wrap, "wandb")
        self._definitions: weakref.WeakKeyDictionary[Any, _Definitions] = weakref.WeakKeyDictionary()

    def attach(self, wandb: Any) -> None:
        run = importlib.import_module("wandb.sdk.wandb_run").Run
        # A disabled run is of a subclass, and has a summary of another class.
        for kind in (run, *run.__subclasses__()):
            self._wrap(kind, "log", self._log)
            self._wrap(kind, "define_metric", self._define_metric)
        self._wrap(importlib.import_module("wandb.sdk.wandb_summary").Summary, "update", self._summarise)
        disabled = importlib.import_module("wandb.sdk.lib.disabled").SummaryDisabled
        self._wrap(disabled, "update", self._summarise)
        for name in ("__setitem__", "__setattr__"):
            self._wrap(disabled, name, lambda summary, key, value: self._summarise(summary, {key: value}))

    def _of(self, run: Any) -> _Definitions:
        return self._definitions.setdefault(run, _Definitions())

    def _define_metric(self, run: Any, name: str, step_metric: Any = None, *_: Any, **options: Any) -> None:
        if step_metric is not None:
            self._of(run).axes[name] = getattr(step_metric, "name", step_metric)
        if options.get("summary"):
            self._of(run).summarised.add(name)

    def _log(self, run: Any, data: Any, step: Any = None, commit: Any = None, *_: Any, **__: Any) -> None:
        if not self._sweep.has(run):
            return
        self._sweep.check_replaced_config()
        definitions = self._of(run)
        values = dict(self._flatten(data, ()))
        definitions.last.update({each: values[each] for each in definitions.axes.values() if each in values})
        objective = self._tap.brief["objectives"][0]
        # A sweep names the summary of `define_metric("loss", summary="min")` as loss.min.
        name, _dot, summary = objective.rpartition(".")
        if summary in _SUMMARIES and name in values and _matches(name, definitions.summarised):
            values[objective] = values[name]
        else:
            name = objective
        kind = "open" if commit is False and step is None else "row"
        axis = definitions.axis_of(name)
        if axis in _TRAINERS_STEPS and step is None and axis in values and kind == "row":
            step = values[axis]
            kind = "counted"
        elif axis not in _TRAINERS_STEPS and hasattr(definitions.last.get(axis), "__index__"):
            step = definitions.last[axis]
        self._tap.log(values, step, str(run.id), kind)

    def _summarise(self, summary: Any, d: Any = (), **named: Any) -> None:
        if self._sweep.has(sys.modules["wandb"].run):
            self._tap.log(dict(self._flatten(dict(d, **named), ())), kind="summary")

    def _flatten(self, data: Mapping[Any, Any], parents: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        """W&B joins nested names with a dot. An objective may have hpod's slash instead."""
        for key, value in data.items():
            parts = (*parents, str(key))
            if isinstance(value, Mapping):
                yield from self._flatten(value, parts)
            else:
                yield ("/" if self._tap.wants("/".join(parts)) else ".").join(parts), value


def _matches(name: str, patterns: set[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, each) for each in patterns)
