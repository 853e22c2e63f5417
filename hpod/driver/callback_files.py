"""The files that callbacks write for trials, stored in step with the callbacks' state."""

from __future__ import annotations

import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from hpod.model import archive, codec
from hpod.model.callbacks import files_memory, stored_files
from hpod.model.errors import BrokerError, HpodError
from hpod.model.experiment import Memory
from hpod.store.blobs import Bucket
from hpod.store.keys import key

_Listing = list[tuple[str, int, int]]


class CallbackFiles:
    """A blob's id is `experiment:callbacks:trial:round:random`."""

    def __init__(
        self, blobs: Bucket, experiment: str, memories: Mapping[str, Memory], scratch: str | None
    ) -> None:
        self._blobs = blobs
        self._scratch = scratch
        self._experiment = experiment
        self._saved = stored_files(memories)
        self._root: Path | None = None
        self._listings: dict[int, _Listing] = {}  # of each local folder, as it was last stored
        self._watched: set[int] = set()
        self._ids: dict[int, set[str]] = {}  # every upload that is not known to be deleted

    def folder(self, number: int) -> Path:
        self._root = self._root or Path(tempfile.mkdtemp(prefix="hpod-callbacks-", dir=self._scratch))
        folder = self._root / str(number)
        if number not in self._listings:
            if number in self._saved:
                self._blobs.extract(self._saved[number], folder)
            folder.mkdir(exist_ok=True)
            self._listings[number] = _listing(folder)
        self._watched.add(number)
        return folder

    def store(
        self, round: int, unfinished: Collection[int], everything: bool, warn: Callable[[str], None]
    ) -> dict[str, Memory]:
        """Upload the folders that changed. A callback may hold a file open for as long as its trial lasts."""
        memories: dict[str, Memory] = {}
        for number in sorted(self._listings if everything else self._watched):
            try:
                memories |= self._upload(number, round)
            except BrokerError:
                raise
            except (OSError, HpodError) as error:
                warn(f"The callbacks' files for trial {number} were not kept: {error}")
        self._watched.intersection_update(unfinished)
        return memories

    def _upload(self, number: int, round: int) -> dict[str, Memory]:
        folder = self.folder(number)
        if (listing := _listing(folder)) == self._listings[number]:
            return {}
        blob_id = key(self._experiment, "callbacks", number, round, secrets.token_hex(4))
        self._ids.setdefault(number, set()).add(blob_id)
        blob = self._blobs.put(blob_id, archive.stream(archive.files_under(folder)))
        self._listings[number] = listing
        return {files_memory(number): Memory(round, codec.pack(blob))}

    def find_leftovers(self, memories: Mapping[str, Memory]) -> None:
        for blob_id in self._blobs.ids(self._experiment):
            if (parts := blob_id.split(":"))[1] == "callbacks" and len(parts) == 5 and parts[2].isdecimal():
                self._ids.setdefault(int(parts[2]), set()).add(blob_id)
        self.committed(memories)

    def committed(self, memories: Mapping[str, Memory]) -> None:
        """Delete what these replace. An upload for a later round may yet be committed, by any driver."""
        for number, blob in stored_files(memories).items():
            ids = self._ids.get(number, set())
            for blob_id in [each for each in ids if each.rpartition(":")[0] < blob.id.rpartition(":")[0]]:
                self._blobs.delete(blob_id)
                ids.remove(blob_id)

    def close(self) -> None:
        if self._root:
            shutil.rmtree(self._root, ignore_errors=True)


def _listing(folder: Path) -> _Listing:
    found = ((name, (folder / name).lstat()) for name, _ in archive.files_under(folder))
    return [(name, status.st_size, status.st_mtime_ns) for name, status in found]
