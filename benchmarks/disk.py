"""The broker's disk space beside the checkpoints that it keeps: python -m benchmarks.disk"""

import argparse
import contextlib
import time
from pathlib import Path

from benchmarks.bench import Bench

KEPT = 3
SETTLE_S = 10


def mebibytes(folder: Path) -> float:
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_blocks * 512
    return total / (1 << 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--mebibytes", type=int, default=100, help="of each checkpoint")
    options = parser.parse_args()
    with Bench() as bench:
        home = bench.home.path
        bench.hpod("broker", "start")
        print(f"empty: {mebibytes(home):.0f} MiB")
        config = {"mebibytes": options.mebibytes}
        name, file = bench.write("weights", trials=options.trials, config=config, checkpoint={"keep": KEPT})
        began = time.perf_counter()
        run = bench.start("run", file, "--cpu", "--workers", 1, "--no-export")
        peak = 0.0
        while run.poll() is None:
            peak = max(peak, mebibytes(home))
            time.sleep(0.1)
        if run.returncode:
            raise SystemExit("The run failed.")
        print(f"the run took {time.perf_counter() - began:.1f} s, and keeps {KEPT * options.mebibytes} MiB")
        print(f"at the peak: {peak:.0f} MiB; at its end: {mebibytes(home):.0f} MiB")
        time.sleep(SETTLE_S)
        print(f"{SETTLE_S} s later: {mebibytes(home):.0f} MiB")
        bench.hpod("delete", name, "--yes")
        time.sleep(SETTLE_S)
        print(f"{SETTLE_S} s after `hpod delete`: {mebibytes(home):.0f} MiB")


if __name__ == "__main__":
    main()
