"""Runs experiments of all kinds on a broker of its own, deals them faults, and checks what is left."""

from __future__ import annotations

import argparse
import contextlib
import pickle
import shutil
import signal
import sys
import tempfile
import warnings
from pathlib import Path

import psutil

from hpod.model.errors import HpodWarning
from scripts.chaos_run import disks
from scripts.chaos_run.arena import Arena
from scripts.chaos_run.checker import Finding, judge
from scripts.chaos_run.faults import KINDS, Faults
from scripts.chaos_run.ordeal import Ordeal, until
from scripts.chaos_run.plans import FEATURES, draw_plans
from scripts.chaos_run.summary import Summary


def main() -> int:
    options = _options()
    kinds = options.only or list(KINDS)
    can_fill_disks = "fill disk" in kinds and disks.enter_namespace()
    if "fill disk" in kinds and not can_fill_disks:
        print("No disk is filled: this system lets `unshare --user --mount` mount no tmpfs.")
        if not (kinds := [each for each in kinds if each != "fill disk"]):
            return 2
    warnings.simplefilter("ignore", HpodWarning)  # of requests that wait for a driver
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(tempfile.mkdtemp(prefix="hpod-chaos-"))
    arena = Arena(folder, options.lease, can_fill_disks)
    faults = Faults(arena, options.seed, kinds)
    summary = Summary()
    try:
        arena.start()
        _run_experiments(arena, faults, summary, options)
    finally:
        faults.heal(everything=True)
        arena.stop()
        summary.findings += _show(_end_survivors(arena))
        if summary.findings or options.keep:
            print(f"The broker's data, the logs and the evidence are in {folder}")
        print(*summary.lines(faults.dealt), sep="\n")
    if not (summary.findings or options.keep):
        shutil.rmtree(folder, ignore_errors=True)
    return 1 if summary.findings else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=50, help="how many to deal (default: 50)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=20, help="about so many in an experiment (default: 20)")
    parser.add_argument("--lease", type=float, default=3, help="in seconds (default: 3)")
    parser.add_argument("--patience", type=float, default=120, help="seconds to finish after the last fault")
    parser.add_argument("--only", action="append", choices=KINDS, help="deal only this kind; may be repeated")
    parser.add_argument("--features", nargs="*", choices=FEATURES, help="give each experiment just these")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at the first finding")
    parser.add_argument("--keep", action="store_true", help="keep the run's folder even without a finding")
    return parser.parse_args()


def _run_experiments(arena: Arena, faults: Faults, summary: Summary, options: argparse.Namespace) -> None:
    for number, plan in enumerate(draw_plans(options.seed, options.trials, options.features), 1):
        name = f"chaos{number}"
        before = faults.dealt.total()
        ordeal = Ordeal(arena, faults, plan, name)
        evidence = ordeal.run(options.faults - before, options.patience)
        (arena.folder / name / "evidence.pickle").write_bytes(pickle.dumps(evidence))
        dealt = faults.dealt.total() - before
        print(f"{name} ({', '.join(sorted(plan.features)) or 'plain'}): {dealt} faults", flush=True)
        findings = judge(evidence) or [
            Finding("orphans", f"process {pid} outlived its trial") for pid in ordeal.processes_left()
        ]
        summary.add(plan, evidence, dealt, _show(findings))
        if faults.dealt.total() >= options.faults or (findings and not options.keep_going):
            return
        if findings:
            ordeal.clear_away()


def _end_survivors(arena: Arena) -> list[Finding]:
    until(lambda: not arena.survivors(), 20)
    found = []
    for process in arena.survivors():
        with contextlib.suppress(psutil.Error):
            found.append(Finding("orphans", f"{process.pid} outlived the run: {process.cmdline()}"))
            process.kill()
    return found


def _show(findings: list[Finding]) -> list[Finding]:
    for finding in findings:
        print(f"{finding.kind}: {finding.text}", flush=True)
    return findings


if __name__ == "__main__":
    sys.exit(main())
