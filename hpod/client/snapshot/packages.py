"""The versions of Python and of the installed packages."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import sys

# The folders' names say it all. importlib.metadata would parse a long file for each package.
_RECORD = re.compile(r"(?P<name>[\w.]+)-(?P<version>\d[^-]*)(-py.*)?\.(dist|egg)-info")


def installed() -> dict[str, str]:
    """By normalised name, such as `scikit-learn`."""
    versions = {"python": platform.python_version()}
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for found in filter(None, map(_RECORD.fullmatch, os.listdir(folder or "."))):
                versions.setdefault(re.sub(r"[_.]+", "-", found["name"]).lower(), found["version"])
    return dict(sorted(versions.items()))
