"""From what a user names, a file or a function, to checked settings and a snapshot. No broker is needed."""

from __future__ import annotations

import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpod.client.environment import call_space
from hpod.client.pickling import Pickles, name_of
from hpod.client.snapshot import snapshot
from hpod.client.snapshot.import_paths import is_installed
from hpod.client.snapshot.snapshot import Snapshot
from hpod.integrations.catalogue import callbacks, check_callbacks
from hpod.model.errors import HpodWarning, InputError
from hpod.model.experiment import EarlierTrial
from hpod.search import catalogue
from hpod.spec import loading
from hpod.spec.checks import safe_name
from hpod.spec.places import SettingError
from hpod.spec.settings import Settings
from hpod.store.home import Home

#: An experiment file, a mapping with its keys, or the function or Trainable class to run.
Given = str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]


@dataclass(frozen=True)
class Project:
    settings: Settings
    snapshot: Snapshot
    base: Path  # where the settings' relative paths count from
    named: bool  # the name was asked for, and no other will do
    always_new: bool
    earlier: tuple[EarlierTrial, ...] = ()  # to learn from, in place of `warm_start`


def prepare(given: Given, sets: Sequence[str] = (), keywords: Mapping[str, Any] | None = None) -> Project:
    keywords = dict(keywords or {})
    file = None
    named = keywords.get("name") is not None
    if not named:
        keywords.pop("name", None)
    if isinstance(given, (str, os.PathLike)):
        path = Path(given).expanduser()
        path = path / "experiment.yaml" if (path / "experiment.yaml").is_file() else path
        base = path.parent.resolve()
        file = base / path.name
        pickles = Pickles((base / keywords.get("code", ".")).resolve())
        settings = loading.load_file(path, sets, pickles.replace_objects(keywords), call_space)
        always_new = False
    elif isinstance(given, Mapping) or callable(given):
        keys = {**(given if isinstance(given, Mapping) else {"run": given}), **keywords}
        always_new = callable(keys.get("run")) and keys.get("name") is None
        base = Path.cwd()
        if callable(keys.get("run")):
            keys = {"name": safe_name(name_of(keys["run"])), "code": _script_folder()} | keys
        path = None
        pickles = Pickles((base / str(keys.get("code") or ".")).expanduser().resolve())
        settings = loading.load_mapping(
            pickles.replace_objects(keys), folder=base, sets=sets, caller=call_space
        )
        if getattr(keys.get("run"), "distributed", False) is True:
            settings = settings.distributed()
    else:
        raise InputError(f"Expected an experiment file, a mapping of its keys or a function, got {given!r}.")
    settings = check_plugins(anchored(_with_registered(settings, pickles), base), path)
    folder = (base / os.path.expanduser(settings.code)).resolve()
    taken = snapshot.take(folder, settings, file, pickles, Home.from_environment())
    for text in taken.warnings:
        warnings.warn(text, HpodWarning, stacklevel=2)
    return Project(settings, taken, base, named, always_new)


def anchored(settings: Settings, base: Path) -> Settings:
    """With an absolute `checkpoint.to`, since each attempt has a working directory of its own."""
    to = settings.checkpoint.to
    if to is None or "://" in to:
        return settings
    checkpoint = dataclasses.replace(settings.checkpoint, to=os.path.normpath(base / os.path.expanduser(to)))
    return dataclasses.replace(settings, checkpoint=checkpoint)


def check_plugins(settings: Settings, file: Path | None) -> Settings:
    for key, describe in (
        ("searcher", catalogue.describe_searcher),
        ("scheduler", catalogue.describe_scheduler),
        ("callbacks", lambda checked: check_callbacks(checked.callbacks)),
    ):
        try:
            describe(settings)
        except InputError as error:
            own_key = isinstance(error, SettingError)
            place = f"{loading.locate(file, getattr(error, 'key', key))}: " if file else ""
            raise InputError(f"{place}{'' if own_key else f'{key}: '}{error}") from None
    return settings


def _script_folder() -> str:
    """Where the running script finds its sibling modules."""
    main = sys.modules.get("__main__")
    file = getattr(main, "__file__", None)
    is_script = file and getattr(main, "__spec__", None) is None and os.path.isfile(file)
    if not file or not is_script or is_installed(Path(file).absolute()):
        return "."
    folder = Path(file).resolve().parent
    return "." if folder == Path.cwd() else str(folder)


def _with_registered(settings: Settings, pickles: Pickles) -> Settings:
    searcher, scheduler, *named = (
        dataclasses.replace(plugin, name=pickles.registered(registry, plugin.name))
        for registry, plugin in (
            (catalogue.searchers, settings.searcher),
            (catalogue.schedulers, settings.scheduler),
            *((callbacks, each) for each in settings.callbacks),
        )
    )
    return dataclasses.replace(settings, searcher=searcher, scheduler=scheduler, callbacks=tuple(named))
