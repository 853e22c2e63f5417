"""The packing rule against the best fixed number of trials, in simulation: python -m benchmarks.packing"""

from __future__ import annotations

import argparse
import collections
import itertools
import math
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hpod.devices.packing import PATIENCE_S, Finding, Packing
from hpod.devices.saturation import MOST_TRIALS

_DECIDES_WITHIN_S = 0.25  # of a step


@dataclass(frozen=True)
class Experiment:
    trials: int = 150
    steps: int = 20
    step_s: float = 1.0  # alone, in the middle of the spread
    spread: float = 1.0  # the slowest configuration's step over the fastest one's
    start_up_s: float = 0.0  # without the device
    noise: float = 0.1  # the standard deviation of each step's log time
    reports_once: bool = False
    stops_early: bool = False  # two in three at each of the steps 1, 3, 9, ...
    demand: float = 1.0  # on the device, against that of the trials that it is said to saturate with


WORKLOADS = {
    "equal trials": [Experiment()],
    "30% noise": [Experiment(noise=0.3)],
    "speeds differ tenfold": [Experiment(spread=10)],
    "long start-up": [Experiment(spread=10, start_up_s=15)],
    "stopped early": [Experiment(300, steps=27, spread=10, start_up_s=2, stops_early=True)],
    "short trials": [Experiment(1000, steps=3, step_s=0.1, spread=10, start_up_s=0.05)],
    "long trials": [Experiment(60, steps=60, step_s=60, spread=10, start_up_s=30)],
    "one report": [Experiment(spread=2, start_up_s=2, reports_once=True)],
    "one report, tenfold": [Experiment(500, steps=5, step_s=4, spread=10, reports_once=True)],
    "two experiments": [
        Experiment(60, spread=10, start_up_s=2, demand=1.3),
        Experiment(120, step_s=0.5, spread=3, start_up_s=1, demand=0.7),
    ],
}

Device = Callable[[float], float]  # from the load to each trial's speed, where 1 is its speed alone


def saturating_at(trials: int, crowding: float = 0.05) -> Device:
    """`crowding` of the combined speed is lost with each trial too many."""
    return lambda load: min(1, trials / load) * (1 - crowding) ** max(0, load - trials)


def like_the_h200(load: float) -> float:
    """From benchmarks.gpu_sharing on an H200, with 1, 2, 4 and 8 trials. More are taken to gain nothing."""
    measured = [(1, 1.0), (2, 11.7 / 13), (4, 22.8 / 26), (8, 38.9 / 52)]
    for (fewer, faster), (more, slower) in itertools.pairwise(measured):
        if load <= more:
            return faster + (slower - faster) * (load - fewer) / (more - fewer)
    return measured[-1][1] * saturating_at(8)(load)


DEVICES = {f"saturates at {each}": saturating_at(each) for each in (1, 3, 8)}


@dataclass(eq=False)
class _Trial:
    experiment: Experiment
    start_up_s: float  # still to go
    steps: list[float]  # the work that is left of each, in seconds alone


@dataclass(frozen=True)
class Run:
    seconds: float
    seconds_at: collections.Counter[int]  # by the number of trials running
    findings: list[Finding]  # as they were announced


def _trials(experiment: Experiment, seed: int) -> Iterator[_Trial]:
    rng = random.Random(f"{seed} {experiment}")
    for _ in range(experiment.trials):
        step_s = experiment.step_s * experiment.spread ** rng.uniform(-0.5, 0.5)
        count = 1 if experiment.stops_early else experiment.steps
        while count < experiment.steps and rng.random() < 1 / 3:
            count *= 3
        steps = [step_s * rng.lognormvariate(0, experiment.noise) for _ in range(count)]
        start_up_s = experiment.start_up_s * rng.lognormvariate(0, experiment.noise)
        yield _Trial(experiment, start_up_s, [sum(steps)] if experiment.reports_once else steps)


def simulate(
    experiments: list[Experiment], device: Device, seed: int, fixed: int | None = None, **limits: Any
) -> Run:
    """With `fixed` trials at once, or else by the rule, which gets `limits`. A seed gives the same trials."""
    queues = {each: collections.deque(_trials(each, seed)) for each in experiments}
    packing = Packing()
    running: list[_Trial] = []
    seconds_at: collections.Counter[int] = collections.Counter()
    findings: list[Finding] = []
    now = 0.0
    decision = math.inf if fixed else 0.0
    while running or any(queues.values()):
        if now >= decision:
            packing.decide(now, **limits)
            if packing.finding and [packing.finding] != findings[-1:]:
                findings.append(packing.finding)
            decision = PATIENCE_S if now < PATIENCE_S else math.inf
        while len(running) < (fixed or packing.limit) and any(queues.values()):
            holders = collections.Counter(each.experiment for each in running)
            experiment = min((each for each in queues if queues[each]), key=holders.__getitem__)
            running.append(queues[experiment].popleft())
            if not fixed:
                packing.start(running[-1], experiment, now)
        load = sum(each.experiment.demand for each in running if not each.start_up_s)
        speed = device(max(load, 1))
        waits = {each: each.start_up_s or each.steps[0] / speed for each in running}
        passed_s = min(*waits.values(), decision - now)
        now += passed_s
        seconds_at[len(running)] += passed_s
        for trial, wait_s in waits.items():
            if trial.start_up_s:
                trial.start_up_s -= passed_s
            elif wait_s > passed_s:
                trial.steps[0] -= passed_s * speed
            else:
                del trial.steps[0]
                if not trial.steps:
                    running.remove(trial)
                if not fixed:
                    decision = min(decision, now + _DECIDES_WITHIN_S)
                    packing.step(trial, now)
                    if not trial.steps:
                        packing.end(trial, now, finished=True)
    return Run(now, seconds_at, findings)


def against_best_fixed(experiments: list[Experiment], device: Device, seed: int) -> float:
    """The rule's trials a minute, from its first trial to its last, as a share of the best fixed number's."""
    fixed_s = min(simulate(experiments, device, seed, each).seconds for each in range(1, MOST_TRIALS + 1))
    return fixed_s / simulate(experiments, device, seed).seconds


def sharing_benchmark(start_up_s: float, seed: int, fixed: int | None = None) -> float:
    """Trials a minute in a likeness of benchmarks.gpu_sharing, whose trials take 60 / 6.5 s alone."""
    experiment = Experiment(
        32, steps=5, step_s=(60 / 6.5 - start_up_s) / 5, start_up_s=start_up_s, noise=0.05
    )
    return 60 * experiment.trials / simulate([experiment], like_the_h200, seed, fixed).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    print(f"Share of the best fixed number's speed: the mean (and the worst) of {len(seeds)} seeds\n")
    print("| trials |", " | ".join(DEVICES), "|")
    print("|---" * (len(DEVICES) + 1) + "|")
    for name, experiments in WORKLOADS.items():
        cells = []
        for device in DEVICES.values():
            shares = [against_best_fixed(experiments, device, seed) for seed in seeds]
            cells.append(f"{statistics.fmean(shares):.0%} ({min(shares):.0%})")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print("\nA likeness of benchmarks.gpu_sharing, in trials a minute:")
    for start_up_s in (1, 2, 4):
        rule, eight = (
            statistics.fmean(sharing_benchmark(start_up_s, seed, fixed) for seed in seeds)
            for fixed in (None, 8)
        )
        print(f"with {start_up_s} s of start-up: {rule:.1f} by the rule, {eight:.1f} with 8 at once")


if __name__ == "__main__":
    main()
