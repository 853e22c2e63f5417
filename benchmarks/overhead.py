"""hpod's overhead beside its peers': python -m benchmarks.overhead --peers FOLDER

FOLDER is the peers' own virtual environment, which is made if it is missing.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, span_s
from benchmarks.peers import idle

PEERS = Path(__file__).with_name("peers.py")
# Ray looks for cloud metadata services whatever it is told, so the peers get a network with only loopback.
ISOLATED = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else []), "sh", "-c"]
ISOLATED += ['ip link set lo up && exec "$@"', "sh"]
#: By measure: its label, and whether more is better.
ROWS = {
    "fresh": ("empty trials/s, a fresh process each", True),
    "reuse": ("empty trials/s, a reused process", True),
    "torch": ("s per trial that imports torch and takes a step", False),
    "report": ("ms per report between rungs", False),
    "rung": ("ms per report at a rung", False),
    "busy": ("% busy: 8 workers, 104 trials of 0.2 s", True),
    "cold": ("s to the first finished trial, nothing running", False),
    "warm": ("s to the first finished trial, broker running", False),
    "memory": ("MiB when idle", False),
    "cpu": ("% of a core when idle", False),
    "help": ("s for hpod --help", False),
}


def _first_trial_s(bench: Bench) -> float:
    _, file = bench.write("light", trials=1)
    start = time.perf_counter()
    command = bench.start("run", file, "--cpu", "--workers", 2, stdout=subprocess.PIPE, text=True)
    next(line for line in command.stdout if line.startswith("trial 0 completed"))
    took = time.perf_counter() - start
    command.communicate()
    return took


def _run(bench: Bench, training: str, function: str = "train", **keys: object) -> str:
    bench.wait(name := bench.submit(training, function, **keys))
    return name


def measure_hpod() -> Iterator[tuple[str, float]]:
    with Bench() as bench:
        bench.hpod("broker", "start")
        bench.hpod("broker", "stop")
        yield "cold", _first_trial_s(bench)
        bench.hpod("broker", "start")
        time.sleep(4)
        yield "warm", _first_trial_s(bench)
        start = time.perf_counter()
        bench.hpod("--help")
        yield "help", time.perf_counter() - start

        bench.start("worker", "--cpu", "--workers", 2)
        time.sleep(8)
        yield from idle(bench.processes()).items()
        yield "fresh", 1000 / span_s(bench.attempts(_run(bench, "light", trials=1000)))
        yield "reuse", 5000 / span_s(bench.attempts(_run(bench, "light", trials=5000, isolation="reuse")))
        yield "torch", 2 * span_s(bench.attempts(_run(bench, "step", trials=40))) / 40
        name = _run(bench, "reports", trials=1, config={"reports": 10_000})
        yield "report", 1000 * bench.last_metrics(name)["mean_s"]
        name = _run(bench, "reports", trials=1, config={"reports": 300}, scheduler="reports:EveryStep")
        yield "rung", 1000 * bench.last_metrics(name)["mean_s"]
        bench.stop_workers()

        bench.start("worker", "--cpu", "--workers", 8)
        attempts = bench.attempts(_run(bench, "light", "sleep", trials=104, config={"seconds": 0.2}))
        yield "busy", 100 * 104 * 0.2 / (8 * span_s(attempts))


def measure_peer(python: Path, peer: str) -> Iterator[tuple[str, float]]:
    for measure in json.loads(subprocess.check_output([python, PEERS, peer])):
        command = [*ISOLATED, python, PEERS, peer, measure, str(time.time())]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            print(f"{peer} {measure} is left out: {done.stderr.strip()[-300:]}", file=sys.stderr)
        else:
            yield from json.loads(
                next(each for each in done.stdout.splitlines() if each.startswith("{"))
            ).items()


def _peers_python(folder: Path) -> Path:
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        requirements = PEERS.with_name("peers.txt")
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", "-r", requirements], check=True)
    return folder.absolute() / "bin/python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, metavar="FOLDER", help="leave it out to measure hpod alone")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    python = options.peers and _peers_python(options.peers)
    tuners = ["hpod", *(["ray", "optuna", "rustuna"] if python else [])]
    values = defaultdict(list)
    for _ in range(options.runs):
        for tuner in tuners:
            for measure, value in measure_hpod() if tuner == "hpod" else measure_peer(python, tuner):
                print(f"{tuner} {measure} {value:.4g}", file=sys.stderr)
                values[measure, tuner].append(value)

    print("| measure | " + " | ".join(tuners) + " |\n" + "|---" * (len(tuners) + 1) + "|")
    for measure, (label, more_is_better) in ROWS.items():
        own = statistics.median(values[measure, "hpod"])
        cells = [f"{own:.3g}" if own < 1000 else f"{own:.0f}"]
        for tuner in tuners[1:]:
            theirs = statistics.median(values[measure, tuner] or [0])
            ratio = theirs and (own / theirs if more_is_better else theirs / own)
            cells.append(f"{float(f'{theirs:.3g}'):g} ({ratio:.3g}x)" if theirs else "")
        print(f"| {label} | " + " | ".join(cells) + " |")
    print(f"Medians of {options.runs} runs. In brackets: how many times better hpod is.")


if __name__ == "__main__":
    main()
