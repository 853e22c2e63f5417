"""A process's exit code in words."""

from __future__ import annotations

import signal


def describe_exit(code: int) -> str:
    """`code` is as `subprocess` gives it: negative for a signal."""
    if code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    hint = ", as happens when a machine runs out of memory" if -code == signal.SIGKILL else ""
    return f"was killed by {name}{hint}"
