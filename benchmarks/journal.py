"""What a report at a rung leaves in the journal: python -m benchmarks.journal"""

from __future__ import annotations

from benchmarks.bench import Bench, until

REPORTS = 2000


def main() -> None:
    with Bench() as bench:
        bench.hpod("broker", "start")
        bench.start("worker", "--cpu", "--workers", 1)
        name = bench.submit("reports", trials=1, config={"reports": REPORTS}, scheduler="reports:EveryStep")
        bench.wait(name)
        experiment = bench.store.experiments.by_name(name).id
        until(lambda: not bench.store.leases.driver(experiment).live, 0.25)
        size = bench.store.connection.read(lambda db: db.command("collStats", "rounds"))["size"]
        print(f"bytes of journal per report: {size / REPORTS:.0f}")


if __name__ == "__main__":
    main()
