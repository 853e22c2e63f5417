"""An experiment's own environment, on the machine that submits it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpod.client.snapshot import snapshot
from hpod.client.snapshot.snapshot import Snapshot
from hpod.environments import calling, preparation
from hpod.environments.preparation import Environment, Order
from hpod.model.errors import HpodError, InputError
from hpod.model.pickles import PICKLED, PYTHON
from hpod.spec.places import at_key
from hpod.spec.requirements import parse_requirements
from hpod.spec.settings import Settings
from hpod.store.home import Home


def describe(settings: Settings) -> str:
    """For the plan. Empty if trials run in their worker's environment."""
    if settings.requirements is None:
        return settings.python or ""
    python = f", for Python {settings.python}" if settings.python else ""
    return f"built from {settings.requirements}{python}, once on each machine"


def prepare_for(settings: Settings, taken: Snapshot) -> Environment:
    """What this machine's workers would otherwise do. They will find it done."""
    keys = {"python": settings.python, "requirements": settings.requirements, "env": settings.env}
    pickled_by = PYTHON if (settings.run or "").startswith(PICKLED) else None
    return _prepare(keys, taken.folder, preparation.paths_of(taken.entries), settings.command, pickled_by)


def call_space(keys: Mapping[str, Any], folder: Path) -> Any:
    """`keys` are the experiment file's, and have not been checked yet."""
    folder = folder.resolve()
    if keys.get("requirements") is not None:
        with at_key("requirements"):
            parse_requirements(str(keys["requirements"]))
        print(f"Preparing the environment, in which {keys['space']} is called.", file=sys.stderr, flush=True)
    files = preparation.paths_of(snapshot.usual_files(folder, Home.from_environment()))
    try:
        environment = _prepare(keys, folder, files, None, None)
    except HpodError as error:
        raise InputError(f"{keys['space']} is called in the experiment's environment. {error}") from None
    return calling.call_space(keys["space"], folder, environment)


def _prepare(
    keys: Mapping[str, Any],
    folder: Path,
    files: dict[str, str],
    command: tuple[str, ...] | None,
    pickled_by: str | None,
) -> Environment:
    env = keys["env"] if isinstance(keys.get("env"), dict) else {}
    order = Order(
        python=os.path.expandvars(str(keys["python"])) if keys.get("python") else None,
        requirements=str(keys["requirements"]) if keys.get("requirements") else None,
        files=files,
        origin=str(folder),
        inherited=dict(os.environ),
        env={str(name): os.path.expandvars(str(value)) for name, value in env.items()},
        command=command,
        pickled_by=pickled_by,
    )
    return preparation.prepare(order)
