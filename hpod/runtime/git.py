"""Running git, which may be missing or may refuse a folder."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

#: They point git at a repository wherever it is run. git sets them for its hooks.
REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"),
)
_TIMEOUT_S = 60


def run(folder: str | Path, *arguments: str, feed: str = "") -> str | None:
    """Its output without the last newline, or None if it failed."""
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=", *arguments],
            cwd=folder,
            env=env,
            input=os.fsencode(feed),
            capture_output=True,
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None


def names(output: str | None) -> list[str]:
    """Those that a command printed under `-z`."""
    return [name for name in (output or "").split("\0") if name]


def make_empty(folder: Path) -> None:
    """The least that git takes for a repository's own folder."""
    (folder / "objects" / "info").mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "HEAD").write_text("ref: refs/heads/main\n")
