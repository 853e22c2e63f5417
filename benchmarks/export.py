"""What keeping hpod-results up to date adds to a run with many metrics: python -m benchmarks.export"""

import argparse
import resource
import statistics
import time

from benchmarks.bench import Bench


def timed_run(bench: Bench, options: argparse.Namespace, *flags: str) -> tuple[float, float]:
    """Its seconds on the clock, and of processor time in the command and its workers."""
    config = {"metrics": options.metrics}
    _, file = bench.write("chatty", trials=options.trials, max_steps=options.steps, config=config)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.perf_counter()
    bench.hpod("run", file, "--cpu", "--workers", 1, *flags)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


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
            ratios.append(exported[0] / without[0])
    print(f"the export makes the run take {statistics.median(ratios):.2f} times as long")


if __name__ == "__main__":
    main()
