"""Keeps a script that `hpod init --from` runs from harming the files outside its copy of the code.

It sees what Python itself opens, moves and removes, and `torch.save`, which writes from C++.
"""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

after_import = importlib.import_module("hpod_after_import").after_import

_WRITING = os.O_WRONLY | os.O_RDWR


def guard(own_folder: str, write: Callable[..., None]) -> None:
    """`write` is told of each path that is `created`, and of one that is `spared` by ending the script."""
    began = time.time()
    created: set[str] = set()
    own = re.escape(os.path.realpath(own_folder))
    home = re.escape(os.path.realpath(os.path.expanduser("~")))
    harmless = re.compile(
        rf"^({own}/|/dev/(?!shm/.*/)|/proc/|/sys/|{home}/\.(config|local|triton|nv|keras|matplotlib)/)"
        r"|[/._]cache(/|$)|__pycache__|torchinductor|\.lock$"
    )

    def is_dispensable(path: str) -> bool:
        """It is empty or the script's own, perhaps as a temporary file that a compiler has written for it."""
        status = os.lstat(path)
        is_temporary = status.st_mtime > began and os.path.basename(path).startswith("tmp")
        return not status.st_size or is_temporary or not created.isdisjoint([path, os.path.dirname(path)])

    def check(given: Any, *, creates: bool, destroys: bool, follows_link: bool = True) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):
            return
        folder, name = os.path.split(os.fsdecode(given))
        path = os.path.join(os.path.realpath(folder), name)
        path = os.path.realpath(path) if follows_link else path
        if harmless.search(path):
            return
        if not os.path.lexists(path):
            if creates:
                created.add(path)
                write(created=path)
        elif destroys and not is_dispensable(path):
            write(spared=path)
            os._exit(0)

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & _WRITING:
            check(arguments[0], creates=True, destroys=not arguments[2] & (os.O_APPEND | os.O_EXCL))
        elif event == "os.mkdir":
            check(arguments[0], creates=True, destroys=False)
        elif event in ("os.remove", "shutil.rmtree"):
            check(arguments[0], creates=False, destroys=True, follows_link=False)
        elif event == "os.rename":
            check(arguments[0], creates=False, destroys=True, follows_link=False)
            check(arguments[1], creates=True, destroys=True, follows_link=False)

    def guard_torch(torch: Any) -> None:
        save = torch.save

        @functools.wraps(save)
        def checked(obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
            check(f, creates=True, destroys=True)
            return save(obj, f, *arguments, **keywords)

        torch.save = checked

    sys.addaudithook(hear)
    after_import("torch", guard_torch)
