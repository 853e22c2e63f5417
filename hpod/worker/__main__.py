"""The process of an AttachedWorker. It reads its options from standard input, and drains when that closes."""

from __future__ import annotations

import gc
import json
import logging
import os
import sys

from hpod.model.errors import BrokerError, HpodError
from hpod.worker.options import WorkerOptions


def main() -> int:
    gc.disable()  # imports make no garbage
    from hpod.worker.supervisor_process import serve

    gc.enable()
    if not (line := sys.stdin.readline()):
        return 0
    logging.basicConfig(level=logging.WARNING, format="warning: %(message)s")
    try:
        options = WorkerOptions(**json.loads(line))
        return serve(options, options.layout(), lifeline=sys.stdin.fileno())
    except (HpodError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 3 if isinstance(error, BrokerError) else 1


if __name__ == "__main__":
    os._exit(main())
