"""`hpod broker backup` and `restore`: which broker, and the care of the file."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from hpod.broker import control
from hpod.model.errors import HpodError, InputError
from hpod.store import backup, backup_file
from hpod.store.home import Home, locator, named_broker
from hpod.store.store import Store

_PATIENCE_S = 30  # outlasts a restart of mongod, or an election
_TIMEOUT_S = 120


def back_up(home: Home, broker: str | None, file: Path) -> list[str]:
    """The experiments' names. The file appears only when it is whole, and only its owner can read it."""
    if file.exists() and not backup_file.is_backup(file):
        raise InputError(f"{file} exists and is not a backup, so it is not replaced. Choose another name.")
    if not named_broker(broker):
        home.address()  # or a mistyped HPOD_HOME would give an empty backup
    target = file.resolve()
    try:
        with _open(home, broker) as store, tempfile.TemporaryDirectory(".part", ".", target.parent) as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            with draft.open("wb") as output:
                names = backup.write(store, output)
                output.flush()
                os.fsync(output.fileno())
            draft.replace(target)
    except OSError as error:
        raise HpodError(f"{file} cannot be written: {error.strerror}.") from None
    return names


def restore(home: Home, broker: str | None, file: Path) -> list[str]:
    """The experiments' names."""
    version = backup_file.verify(file)
    with _open(home, broker) as store:
        return backup.restore(store, file, version)


def _open(home: Home, broker: str | None) -> Store:
    if not named_broker(broker) and not home.other_owner():
        control.start(home, on_demand=True)
    locate = locator(broker)
    with Store.at(locate) as store:
        store.settings()
    return Store.at(locate, _PATIENCE_S, _TIMEOUT_S)
