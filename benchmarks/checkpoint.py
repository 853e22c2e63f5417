"""The supervisor's memory while a 1 GiB checkpoint goes up and down: python -m benchmarks.checkpoint"""

from pathlib import Path

from benchmarks.bench import Bench

MEBIBYTES = 1024


def memory_mib(pid: int, field: str) -> float:
    (line,) = (
        each for each in Path(f"/proc/{pid}/status").read_text().splitlines() if each.startswith(field)
    )
    return int(line.split()[1]) / 1024


def main() -> None:
    with Bench() as bench:
        bench.hpod("broker", "start")
        worker = bench.start("worker", "--cpu", "--workers", 1)
        bench.wait(bench.submit("light", trials=1))
        before = memory_mib(worker.pid, "VmRSS")
        bench.wait(name := bench.submit("large", trials=1, config={"mebibytes": MEBIBYTES}))
        if bench.last_metrics(name)["restored_bytes"] != MEBIBYTES << 20:
            raise SystemExit("The checkpoint did not come back whole.")
        first, second = bench.attempts(name)
        print(f"up and down in {second.started - first.ended:.1f} s")
        print(f"the peak is {memory_mib(worker.pid, 'VmHWM') - before:.0f} MiB above {before:.0f} MiB")


if __name__ == "__main__":
    main()
