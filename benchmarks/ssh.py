"""From `hpod run --ssh` to the first remote report: python -m benchmarks.ssh

It needs root and openssh-server, since the other machine is a network namespace with a real sshd.
"""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.bench import until
from hpod.ssh import parcels
from tests.cluster.sshd import Laptop, fetch_packages
from tests.job import Job

TRAINING = """
    def train(config, trial):
        trial.report(loss=config["x"])
"""
WARM_RUNS = 5


def first_report(laptop: Laptop) -> tuple[float, str]:
    """The seconds until the command shows a trial of one report, and what it has printed."""
    job = Job(laptop, TRAINING)
    start = time.perf_counter()
    command = laptop.start("run", job.file, "--fresh", "--ssh", "gpu1", "--cpu", "--workers", 1)
    until(lambda: "trial 0 completed" in command.output or command.process.poll() is not None)
    took = time.perf_counter() - start
    if command.wait():
        raise SystemExit(command.output)
    laptop.hpod("broker", "stop")
    return took, command.output


def main() -> None:
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory(prefix="hpod-bench-") as name:
        folder = Path(name)
        with contextlib.closing(Laptop(folder / "laptop")) as laptop:
            # The namespaces have no internet, so the download is timed apart, with an empty cache.
            start = time.perf_counter()
            laptop.env |= fetch_packages(parcels.WORKER, UV_CACHE_DIR=str(folder / "uv"))
            fetch_s = time.perf_counter() - start
            laptop.server("gpu1")
            cold_s, output = first_report(laptop)
            warm_s = [first_report(laptop)[0] for _ in range(WARM_RUNS)]
    sent = re.findall(r"Sending hpod \((.*?)\)", output)[0]
    print(f"cold: {fetch_s + cold_s:.1f} s (target: 60 s); fetching took {fetch_s:.1f} s, {sent} were sent")
    print(f"warm: {statistics.median(warm_s):.1f} s, at most {max(warm_s):.1f} s (target: 5 s)")
    print(f"load at the start: {load:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
