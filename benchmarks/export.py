"""What keeping hpod-results up to date adds to a run with many metrics: python -m benchmarks.export"""

import argparse
import contextlib
import resource
import statistics
import time

import psutil

from benchmarks.bench import Bench
from hpod.broker import records


def cpu_s(bench: Bench) -> float:
    """Of the commands that have ended, and of the broker with its MongoDB and drivers."""
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    service = psutil.Process(records.service(bench.home).process.pid)
    for each in (service, *service.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


def timed_run(bench: Bench, options: argparse.Namespace, *flags: str) -> tuple[float, float]:
    """Its seconds on the clock, and of processor time."""
    config = {"metrics": options.metrics}
    _, file = bench.write("chatty", trials=options.trials, max_steps=options.steps, config=config)
    used = cpu_s(bench)
    start = time.perf_counter()
    bench.hpod("run", file, "--cpu", "--workers", 1, *flags)
    return time.perf_counter() - start, cpu_s(bench) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--metrics", type=int, default=200)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    ratios = []
    with Bench() as bench:
        bench.hpod("broker", "start")
        for _ in range(options.turns):
            without = timed_run(bench, options, "--no-export")
            exported = timed_run(bench, options)
            print("without: {:.1f} s (CPU {:.1f}); with: {:.1f} s (CPU {:.1f})".format(*without, *exported))
            ratios.append((exported[0] / without[0], exported[1] / without[1]))
    wall, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"the export makes the run take {wall:.2f} times as long, and {cpu:.2f} times the processor time")


if __name__ == "__main__":
    main()
