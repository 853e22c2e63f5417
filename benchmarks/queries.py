"""How long `hpod trials` takes on a large experiment: python -m benchmarks.queries"""

import argparse
import dataclasses
import itertools
import random
import resource
import statistics
import time

from benchmarks.bench import Bench, until
from hpod.model.experiment import Round
from hpod.model.progress import Progress
from hpod.store.columns import Columns

TURNS = 5
QUERIES = [
    ["--limit", 20],
    ["--filter", "x < 0.001"],
    ["--filter", "state == completed and x < 0.1 and loss * 2 > 1", "--sort", "-score", "--limit", 20],
    ["--filter", "x < 0.1"],
    ["--filter", "x < 0.5", "--columns", "number,score"],
    ["--filter", "x >= 0"],
]


def grow(bench: Bench, name: str, size: int) -> None:
    """Journal copies of an ended experiment's first trial, each with values of its own."""
    journal = bench.store.journal
    experiment = bench.store.experiments.by_name(name)
    first = next(journal.trials(experiment.id))
    number, standing = journal.standing(experiment.id)
    draw = random.Random(0).random
    # The last round is as small as a real one, since every reader fetches it.
    ends = [*range(1, size - 1, 2000), size - 1, size]
    for start, end in itertools.pairwise(ends):
        trials = []
        for each in range(start, end):
            loss = {"loss": draw()}
            progress = Progress(1, 1, last=loss, low=loss, high=loss, scores=loss, score_step=1)
            changes = {"number": each, "point": each, "params": {"x": draw()}, "progress": progress}
            trials.append(dataclasses.replace(first, **changes))
        number += 1
        standing = dataclasses.replace(standing, counts={"completed": end}, points=end)
        prepared = journal.prepare(experiment.id, Round(number, time.time(), standing, trials=trials), "copy")
        journal.commit(prepared, "copy")
        journal.publish(prepared)
    bench.store.experiments.publish(experiment, number, standing)


def timed(bench: Bench, *arguments: object) -> tuple[float, float, int]:
    """Seconds on the clock and of the command's processor time, and the rows that it printed."""
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.perf_counter()
    rows = bench.hpod(*arguments).count("\n") - 1
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    size = parser.parse_args().size
    with Bench() as bench:
        bench.hpod("broker", "start")
        name, file = bench.write("light", trials=1)
        bench.hpod("run", file, "--cpu", "--workers", 1, "--no-export")
        grow(bench, name, size)
        began = time.perf_counter()
        until(lambda: Columns(bench.store.connection).index(bench.store.experiments.by_name(name).id), 0.25)
        print(f"{size} trials were indexed in {time.perf_counter() - began:.1f} s")
        for query in QUERIES:
            turns = [timed(bench, "trials", name, *query) for _ in range(TURNS)]
            wall_s, cpu_s, rows = map(statistics.median, zip(*turns, strict=True))
            print(f"{wall_s:.2f} s (CPU {cpu_s:.2f}), {rows} rows: {' '.join(map(str, query))}")


if __name__ == "__main__":
    main()
