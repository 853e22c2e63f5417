"""Many trials, many workers and many experiments: python -m benchmarks.scale trials|workers|experiments"""

from __future__ import annotations

import argparse
import os
import signal
import statistics
import time
from pathlib import Path

import psutil

from benchmarks.bench import Bench, until
from benchmarks.checkpoint import memory_mib
from hpod.broker import records
from hpod.model.trial import Attempt

SLEEP_S = 10
TURNS, WINDOW_S = 3, 6


def trials(bench: Bench, size: int) -> None:
    bench.start("worker", "--cpu", "--workers", 2)
    name = bench.submit("light", trials="unlimited", isolation="reuse")
    experiment, store = bench.store.experiments.by_name(name).id, bench.store

    before = _requests(bench)
    until(lambda: _completed(bench, name) >= size, 0.5)
    print(f"requests to MongoDB per trial: {(_requests(bench) - before) / _completed(bench, name):.2f}")
    bench.stop_workers()
    driver = store.leases.driver(experiment).pid
    print(f"the driver's peak memory: {memory_mib(driver, 'VmHWM'):.0f} MiB")
    for command in (["status", name], ["trials", name, "--limit", 20]):
        print(f"hpod {command[0]}: {statistics.median(_timed(bench, command) for _ in range(3)):.2f} s")

    last, start = store.journal.standing(experiment)[0], time.perf_counter()
    os.kill(driver, signal.SIGKILL)
    until(lambda: store.journal.standing(experiment)[0] > last, 0.1)
    print(f"from the driver's death to its successor's first round: {time.perf_counter() - start:.1f} s")
    print(f"the successor's peak memory: {memory_mib(store.leases.driver(experiment).pid, 'VmHWM'):.0f} MiB")

    # In turns with new brokers, because a shared machine's speed drifts over the minutes that a run takes.
    early, late = [], []
    for _ in range(TURNS):
        late.append(_rate(bench, name))
        with Bench() as small:
            small.hpod("broker", "start")
            early.append(_rate(small, small.submit("light", trials="unlimited", isolation="reuse")))
    first, last = statistics.median(early), statistics.median(late)
    print(f"trials/s from trial 1000: {first:.0f}; past trial {size}: {last:.0f} ({last / first:.0%})")


def _requests(bench: Bench) -> int:
    status = bench.store.connection.read(lambda db: db.client.admin.command("serverStatus"))
    return status["network"]["numRequests"]


def _spent(bench: Bench, names: list[str]) -> list[float]:
    """Trials, requests, and the processor time of MongoDB and of the drivers."""
    store = bench.store
    drivers = [store.leases.driver(store.experiments.by_name(name).id).pid for name in names]
    server = records.mongod(bench.home).process.pid
    times = [sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids) for pids in ([server], drivers)]
    return [sum(_completed(bench, name) for name in names), _requests(bench), *times]


def _completed(bench: Bench, name: str) -> int:
    _, standing = bench.store.journal.standing(bench.store.experiments.by_name(name).id)
    return standing.counts.get("completed", 0)


def _rate(bench: Bench, name: str) -> float:
    """Of a new worker, once it has done 1000 trials."""
    warm = _completed(bench, name) + 1000
    bench.start("worker", "--cpu", "--workers", 2)
    until(lambda: _completed(bench, name) >= warm, 0.1)
    before, start = _completed(bench, name), time.perf_counter()
    time.sleep(WINDOW_S)
    rate = (_completed(bench, name) - before) / (time.perf_counter() - start)
    bench.stop_workers()
    return rate


def workers(bench: Bench, size: int, experiments: int = 1) -> None:
    """Real supervisors whose trials only sleep, 100 workers to a supervisor."""
    keys = {"trials": "unlimited", "config": {"seconds": SLEEP_S}}
    names = [bench.submit("light", "sleep", **keys) for _ in range(experiments)]
    for _ in range(size // 100):
        bench.start("worker", "--cpu", "--workers", 100, program=[Path(__file__).with_name("sleepers.py")])
    # Each experiment first queues a trial for every worker.
    until(lambda: all(_completed(bench, name) for name in names), 1)
    time.sleep(2 * SLEEP_S)
    start, before = time.time(), _spent(bench, names)
    time.sleep(6 * SLEEP_S)
    end, after = time.time(), _spent(bench, names)
    done, requests, server_s, drivers_s = (new - old for old, new in zip(before, after, strict=True))
    print(f"per trial: {requests / done:.1f} requests to MongoDB")
    print(f"CPU time: MongoDB {1000 * server_s / done:.1f} ms, driver {1000 * drivers_s / done:.1f} ms")
    time.sleep(1.5 * SLEEP_S)
    bench.stop_workers()
    shares = [sum(_sleeping_s(each, start, end) for each in bench.attempts(name)) for name in names]
    print(f"{size} workers, {experiments} experiments: {sum(shares) / (size * (end - start)):.1%} busy")
    if experiments > 1:
        print(f"the least served got {min(shares) / max(shares):.0%} of what the most served did")


def _sleeping_s(attempt: Attempt, start: float, end: float) -> float:
    """Only the trial's own sleep counts as busy, not the start and end of its process."""
    if attempt.outcome != "completed":
        return 0
    return max(0, min(attempt.started + SLEEP_S, end) - max(attempt.started, start))


def _timed(bench: Bench, command: list[object]) -> float:
    start = time.perf_counter()
    bench.hpod(*command)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["trials", "workers", "experiments"])
    parser.add_argument("--size", type=int, help="trials (default: 100000) or workers (default: 1000)")
    options = parser.parse_args()
    with Bench() as bench:
        bench.hpod("broker", "start")
        if options.what == "trials":
            trials(bench, options.size or 100_000)
        else:
            workers(bench, options.size or 1000, 20 if options.what == "experiments" else 1)


if __name__ == "__main__":
    main()
