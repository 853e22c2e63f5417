"""What a folder holds at one moment, and which of its files are being written."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
import zlib
from pathlib import Path, PurePath
from typing import NamedTuple

from hpod.model import codec

# File times are coarse, so a small file that was written just now may change again without a new one.
_RECENT_NS = 2 * 10**9
_SMALL_BYTES = 1 << 20
_RECORD = re.compile(
    r"\.(log|out|err|csv|tsv|jsonl|ya?ml|toml|png|jpe?g|svg|pdf|html|wandb)$|tfevents"
    r"|(^|[_.-])(logs?|metrics|results?|history|config|args|hparams|progress|stdout|stderr)([_.-]?\d*)?(\.txt|\.json)?$",
    re.IGNORECASE,
)
_MODEL = re.compile(
    r"model|weight|ckpt|checkpoint|best|last|final|\.(pt|pth|safetensors|h5|keras|onnx|joblib)$",
    re.IGNORECASE,
)
_SIDE_FILE = re.compile(r"histor|pred|metric|loss(es)?\.|result|sample|vocab|tokenizer", re.IGNORECASE)
RECORD, OTHER, MODEL = range(3)


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    inode: int
    checksum: int

    def fits(self, status: os.stat_result) -> bool:
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns)


Listing = dict[str, Stamp]


def take(folder: Path, before: Listing) -> Listing:
    found = {}
    for parent, folders, files in os.walk(folder):
        for entry in (*files, *folders):
            path = os.path.join(parent, entry)
            name = os.path.relpath(path, folder)
            with contextlib.suppress(OSError):  # it has just been moved
                status = os.lstat(path)
                if not stat.S_ISDIR(status.st_mode):
                    found[name] = _stamp(path, status, before.get(name))
    return found


def _stamp(path: str, status: os.stat_result, before: Stamp | None) -> Stamp:
    facts = (status.st_size, status.st_mtime_ns, status.st_ino)
    if before and before[:3] == facts and time.time_ns() - status.st_mtime_ns > _RECENT_NS:
        return before
    is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _SMALL_BYTES
    return Stamp(*facts, zlib.crc32(Path(path).read_bytes()) if is_small else 0)


def write(listing: Listing, path: Path) -> None:
    path.write_bytes(codec.pack(listing))


def read(path: Path) -> Listing:
    return {name: Stamp(*each) for name, each in codec.unpack(path.read_bytes()).items()}


def is_record(name: str) -> bool:
    """Whether it is a log, a table, a figure or settings, and so says nothing of when weights were saved."""
    return _RECORD.search(PurePath(name).name) is not None


def likeness(name: str) -> int:
    """How much it looks like weights."""
    if is_record(name):
        return RECORD
    return MODEL if _MODEL.search(name) and not _SIDE_FILE.search(PurePath(name).name) else OTHER


def family(name: str) -> str:
    """The same for `epoch_1/model.pt` and `epoch_2/model.pt`."""
    return re.sub(r"\d+(\.\d+)?", "#", name)


def being_written(folder: Path, by_children: bool) -> set[str]:
    """The files, other than records, that this process or else its descendants have open for writing."""
    import psutil

    own = psutil.Process()
    root = folder.resolve()
    names = set()
    for process in own.children(recursive=True) if by_children else [own]:
        with contextlib.suppress(psutil.Error):
            for file in process.open_files():
                path = Path(file.path)
                if getattr(file, "mode", "w") != "r" and path.is_relative_to(root):
                    names.add(str(path.relative_to(root)))
    return {each for each in names if not is_record(each)}
