"""Runs experiments on a broker of its own while killing and freezing their processes, then checks them."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

from hpod.model.errors import HpodError
from scripts.chaos_run.arena import Arena
from scripts.chaos_run.checker import FINDINGS, Finding, check, read_diary
from scripts.chaos_run.faults import KINDS, Faults

_EXPERIMENT = Path(__file__).parent / "project" / "experiment.yaml"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=50, help="how many to deal (default: 50)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=30, help="in each experiment (default: 30)")
    parser.add_argument("--lease", type=float, default=3, help="in seconds (default: 3)")
    parser.add_argument("--patience", type=float, default=180, help="seconds to finish after the last fault")
    parser.add_argument("--only", action="append", choices=KINDS, help="deal only this kind; may be repeated")
    options = parser.parse_args()

    folder, began = Path(tempfile.mkdtemp(prefix="hpod-chaos-")), time.monotonic()
    arena = Arena(folder, options.lease, dict(os.environ))
    faults, findings, experiments = Faults(arena, options.seed, options.only or list(KINDS)), [], 0
    try:
        while not findings and (not experiments or faults.dealt.total() < options.faults):
            experiments += 1
            findings += _one_experiment(arena, faults, f"chaos{experiments}", options)
            print(f"experiment {experiments}: {faults.dealt.total()} faults so far", flush=True)
    finally:
        faults.thaw(everything=True)
        arena.stop()
        _until(lambda: not arena.survivors(), 20)
        for process in arena.survivors():
            with contextlib.suppress(psutil.Error):
                findings.append(Finding("orphans", f"{process.pid} outlived the run: {process.cmdline()}"))
                process.kill()

    print(", ".join(f"{kind}: {times}" for kind, times in sorted(faults.dealt.items())))
    for finding in findings:
        print(f"{finding.kind}: {finding.text}")
    counts, took_s = Counter(each.kind for each in findings), time.monotonic() - began
    print(
        f"{faults.dealt.total()} faults, {experiments * options.trials} trials, {took_s:.0f} s: "
        + ", ".join(f"{counts[kind]} {kind}" for kind in FINDINGS)
    )
    if findings:
        print(f"The broker's data and the logs are in {folder}")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return 1 if findings else 0


def _one_experiment(arena: Arena, faults: Faults, name: str, options: argparse.Namespace) -> list[Finding]:
    arena.await_broker()
    arena.diary.unlink(missing_ok=True)
    sets = ["--set", f"trials={options.trials}", "--set", f"seed={options.seed}"]
    if arena.hpod("submit", _EXPERIMENT, "--name", name, *sets).wait():
        raise SystemExit(f"The experiment could not be submitted; see {arena.folder / 'commands.log'}")
    experiment = arena.store.experiments.by_name(name).id

    def has_ended() -> bool:
        arena.replenish()
        faults.thaw()
        with contextlib.suppress(HpodError):
            return arena.glance.experiments.by_id(experiment).state.ended
        return False

    def has_come_to_rest() -> bool:
        with contextlib.suppress(HpodError):
            if has_ended() and experiment not in arena.glance.queues.experiments_with_mail():
                return not arena.glance.leases.driver(experiment).live
        return False

    _until(arena.diary.exists, 60)
    while faults.dealt.total() < options.faults and not _until(has_ended, faults.pause_s()):
        faults.deal(experiment)
    if _until(has_come_to_rest, options.patience):
        # A supervisor that is still frozen has its last word only now.
        faults.thaw(everything=True)
        _until(lambda: not _trials_alive(arena), 20)
        time.sleep(arena.lease_s / 2)
        _until(has_come_to_rest, options.patience)
    faults.thaw(everything=True)
    findings = check(arena.store, name, read_diary(arena.diary))
    return findings or [
        Finding("orphans", f"process {pid} outlived its trial") for pid in _trials_alive(arena)
    ]


def _trials_alive(arena: Arena) -> list[int]:
    starts = (each for each in read_diary(arena.diary) if "child" in each)
    return [pid for each in starts for pid in (each["pid"], each["child"]) if arena.own(pid)]


def _until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True


if __name__ == "__main__":
    sys.exit(main())
