"""The detached service. Its options come on stdin, since they may hold a secret."""

import sys

from hpod.broker import lifetime
from hpod.broker.records import Options
from hpod.broker.service import Service, log
from hpod.model import codec
from hpod.model.errors import HpodError
from hpod.store.home import Home


def main() -> None:
    # Nothing comes if the command that started this was killed before it had put this on record.
    options = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if not options:
        sys.exit("Start the broker with `hpod broker start`.")
    lifetime.log_to_stderr()
    try:
        Service(Home.from_environment(), codec.decode(Options, options)).run()
    except HpodError as error:
        log.error("%s", error)
        sys.exit(1)


if __name__ == "__main__":
    main()
