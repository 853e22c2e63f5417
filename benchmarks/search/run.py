"""Compare hpod's default search with its rivals, by time on a simulated clock. See docs/search.md."""

import argparse
import zlib
from pathlib import Path

import numpy as np
import tasks
from methods import METHODS, Budget, Search
from threadpoolctl import threadpool_limits

FAMILIES = ("lcbench", "taskset", "translate", "vision", "finetune", "rl", "xgb-count", "xgb-time", "digits")
POINTS = 120
WORST = 2.0  # the regret before any result, and the most that counts


def regrets(task, method, seed, budget):
    """Of the trial that looks best so far, at even times."""
    search = Search(task, zlib.crc32(f"{task.name}:{seed}".encode()) >> 1, budget)
    times, scores, lowest = [0.0], [np.inf], np.inf
    for seconds, number, value in METHODS[method][1](search):
        if value < lowest:
            lowest = value
            worth = search.trainings[number].worth
            times.append(seconds)
            scores.append(value if worth is None else worth)
    latest = np.searchsorted(times, np.arange(1, POINTS + 1) * search.seconds / POINTS, side="right") - 1
    return np.clip((np.array(scores)[latest] - task.best) / (task.median - task.best), 0, WORST)


def measure(family, chosen, method, arguments):
    """As [seed, time], each a mean over the tasks. With --cached, only the seeds that all of them have."""
    budget = Budget(arguments.trainings, arguments.workers, arguments.trials)
    folder = arguments.cache / f"{budget.trainings:g}-{budget.workers}-{budget.trials}" / family / method
    folder.mkdir(parents=True, exist_ok=True)
    runs = []
    for seed in range(arguments.seeds):
        paths = [folder / f"{task.name}-{seed}.npy" for task in chosen]
        for task, path in zip(chosen, paths, strict=True):
            if not path.exists() and not arguments.cached:
                np.save(path, regrets(task, method, seed, budget))
        if all(path.exists() for path in paths):
            runs.append(np.mean([np.load(path) for path in paths], 0))
    return np.array(runs)


def factor(ours, theirs):
    """How many times less compute it takes to reach the rival's final regret. Below 1, it takes more."""
    goal = max(ours[-1], theirs[-1])
    our_time, their_time = (1 + np.flatnonzero(each <= goal)[0] for each in (ours, theirs))
    return POINTS / our_time if goal == theirs[-1] else their_time / POINTS


def error(runs):
    return runs.std(0, ddof=1) / np.sqrt(len(runs))


def report(family, count, results):
    print(f"\n## {family}: {count} tasks\n")
    print("| method | seeds | regret after a third | at the end | hpod's factor |\n" + "|---" * 5 + "|")
    for method, runs in results.items():
        cells = [f"{runs.mean(0)[at]:.3f} ± {error(runs)[at]:.3f}" for at in (POINTS // 3 - 1, -1)]
        is_rival = method != "hpod" and "hpod" in results
        gain = f"{factor(results['hpod'].mean(0), runs.mean(0)):.1f}" if is_rival else ""
        print(f"| {METHODS[method][0]} | {len(runs)} | {' | '.join(cells)} | {gain} |", flush=True)


def plot(by_family, trainings, path):
    from matplotlib.figure import Figure

    rows = -(-len(by_family) // 4)
    figure = Figure(figsize=(12, 2.8 * rows + 0.4), layout="constrained")
    compute = np.arange(1, POINTS + 1) * trainings / POINTS
    shown = slice(POINTS // 6, None)
    lines = {}
    for place, (family, results) in enumerate(by_family.items(), 1):
        axes = figure.add_subplot(
            rows, 4, place, title=family, xlabel="compute, in trainings", ylabel="regret"
        )
        for method, runs in results.items():
            style = {"color": f"C{list(METHODS).index(method)}", "linewidth": 2.5 if method == "hpod" else 1}
            [lines[METHODS[method][0].replace("`", "")]] = axes.plot(
                compute[shown], runs.mean(0)[shown], **style
            )
        axes.set_ylim(bottom=0)
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    parser.add_argument("cache", type=Path, help="a folder for finished runs, which are not repeated")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trainings", type=float, default=30, help="the budget, in mean full trainings")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--trials", type=int, help="a limit on the number of trials as well")
    parser.add_argument("--cached", action="store_true", help="run nothing, and report what the cache holds")
    parser.add_argument("--plot", type=Path, help="where to write the regret plot")
    arguments = parser.parse_args()
    threadpool_limits(1)
    by_family = {}
    for family in arguments.families:
        if not (chosen := tasks.load(family, arguments.data)):
            parser.error(f"{arguments.data} has no data for {family}; docs/search.md says where to get it")
        measured = {method: measure(family, chosen, method, arguments) for method in arguments.methods}
        by_family[family] = {method: runs for method, runs in measured.items() if len(runs) > 1}
        report(family, len(chosen), by_family[family])
    if arguments.plot:
        plot(by_family, arguments.trainings, arguments.plot)


if __name__ == "__main__":
    main()
