"""Stands in for W&B's sweep: a run's config holds the trial's values, whatever the script puts there."""

from __future__ import annotations

import copy
import functools
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from hpod.runtime.startup.hpod_listen import Tap

_OFFLINE = ("offline", "dryrun", "disabled")


class Sweep:
    """A method that `attach` names gets the function that it replaces, and then that one's arguments."""

    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._is_sweeps: dict[str, bool] = {}  # by the run's id

    def has(self, run: Any) -> bool:
        """As with W&B's agent, a script takes a run out of the sweep by dropping W&B's variables first.

        That is how W&B has the folds of a cross-validation logged, under the name of their mean.
        """
        return run is None or self._is_sweeps.get(run.id, True)

    def check_replaced_config(self) -> None:
        """`wandb.config = {...}` puts the script's own values in the place of the run's."""
        self._note_own_values(sys.modules["wandb"].config)

    def attach(self, wandb: Any) -> None:
        self._replace(wandb, "init", self._init)
        self._replace(wandb, "sweep", self._sweep)
        self._replace(wandb, "agent", self._agent)
        self._replace(wandb.sdk.wandb_run.Run, "__exit__", self._exit)
        config = wandb.sdk.wandb_config.Config
        self._replace(config, "__getitem__", self._get)
        self._replace(config, "get", self._get)
        self._replace(config, "__contains__", self._contains)
        self._replace(config, "items", self._items)

    def _replace(self, owner: Any, name: str, method: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replaced(*arguments: Any, **keywords: Any) -> Any:
            if "config" not in self._tap.brief:
                return original(*arguments, **keywords)
            return method(original, *arguments, **keywords)

        setattr(owner, name, replaced)

    def _init(self, init: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        brief = self._tap.brief
        if brief["has_no_account"] and (options.get("mode") or os.environ.get("WANDB_MODE")) not in _OFFLINE:
            options["mode"] = "offline"
        run = init(*arguments, **options)
        if not self._is_sweeps.setdefault(run.id, "WANDB_SWEEP_PARAM_PATH" in os.environ):
            return run
        self._note_own_values(options.get("config"))
        if run.disabled:  # it has neither merged groups with their defaults, nor locked the values
            run.config.update(options.get("config") or {}, allow_val_change=True)
            run.config.merge_locked(copy.deepcopy(brief["config"]), "sweep", _allow_val_change=True)
        defaults = run.config.keys()
        flat = {name: value for name, value in brief["dotted"].items() if name in defaults}
        run.config.update_locked(flat, "sweep", _allow_val_change=True)
        if options.get("sync_tensorboard") or sys.modules["wandb"].patched["tensorboard"]:
            self._tap.attach("tensorboard")
        return run

    def _sweep(self, sweep: Callable[..., Any], /, *_: Any, **__: Any) -> str:
        return "hpod"

    def _agent(self, agent: Any, /, sweep_id: Any = None, function: Any = None, *_: Any, **__: Any) -> None:
        """A program that is its own agent runs one trial. Where hpod calls the function, none is due."""
        if function is not None and "address" in self._tap.brief:
            function()

    def _exit(self, leave: Callable[..., Any], run: Any, kind: Any, error: Any, frames: Any) -> Any:
        """W&B would take a trial that hpod has ended for a crash."""
        if isinstance(error, SystemExit) and not error.code:
            return leave(run, None, None, None)
        return leave(run, kind, error, frames)

    def _get(self, get: Callable[..., Any], config: Any, key: Any, *default: Any) -> Any:
        """A sweep has a name such as `model.lr` either as it is or nested. hpod's config does not say."""
        self._note_read(key)
        dotted = self._tap.brief["dotted"]
        return dotted[key] if key in dotted else get(config, key, *default)

    def _contains(self, contains: Callable[..., Any], config: Any, key: Any) -> Any:
        return key in self._tap.brief["dotted"] or contains(config, key)

    def _items(self, items: Callable[..., Any], config: Any) -> Any:
        return [(key, config[key]) for key, _ in items(config)]

    def _note_read(self, key: Any) -> None:
        if key in self._tap.brief["config"] or key in self._tap.brief["dotted"]:
            self._tell_once("read", key)

    def _note_own_values(self, own: Any) -> None:
        """A script whose defaults differ from the trial's values has not had those as arguments."""
        values = own if isinstance(own, dict) else getattr(own, "__dict__", {})
        for name, value in self._tap.brief["config"].items():
            if (
                type(values.get(name)) in (int, float)
                and type(value) in (int, float)
                and values[name] != value
            ):
                self._tell_once("overruled", name)

    def _tell_once(self, fact: str, name: str) -> None:
        told = self._tap.brief.setdefault("told", set())
        if (fact, name) not in told:
            told.add((fact, name))
            self._tap.send({fact: name})
