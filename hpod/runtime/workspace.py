"""An attempt's working directory: a copy of the snapshot, with links to what was left out of it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping


def lay_out(code: str, links: Mapping[str, str], work: str) -> None:
    os.makedirs(work)
    _copy(code, work)
    for name, original in links.items():
        path = os.path.join(work, name)
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(original, path)


def _copy(source: str, target: str) -> None:
    with os.scandir(source) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.is_dir():
                os.mkdir(path)
                _copy(entry.path, path)
            else:
                shutil.copyfile(entry.path, path)
                if entry.stat().st_mode & 0o100:
                    os.chmod(path, 0o755)


def left_out_hint(text: str, left_out: tuple[str, ...], work: str) -> str:
    """Advice to add to an error that mentions a file which the snapshot left out."""
    missing = re.search("No such file|not exist|not found|NotFound|No module|[Cc]annot (find|open)", text)
    text = text.replace(work + os.sep, "")
    for path in sorted(left_out, key=len, reverse=True) if missing else ():
        if re.search(rf"(?<![\w/.-])(\./)?{re.escape(path.rstrip('/'))}(?![\w.-])", text):
            return f" ({path} was left out of the code snapshot: to share it, list it under `link`)"
    return ""
