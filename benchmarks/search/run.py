"""Compare hpod's default search with Optuna's and with random search under ASHA. See docs/search.md."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import tasks
from methods import METHODS

SUITES = {"lcbench": "LCBench", "taskset": "TaskSet", "digits": "Digits, real training"}
LABELS = {"hpod": "hpod's default", "optuna": "Optuna's default", "asha": "random with ASHA"}
TRAININGS = 30
RESAMPLES = 1000


def regrets(task, method, seed, cache):
    """After each step of one search."""
    path = cache / method / f"{task.name}-{seed}.npy"
    if not path.exists():
        values = np.minimum.accumulate(METHODS[method](task, seed, TRAININGS * task.steps))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, (values - task.best) / (task.median - task.best))
    return np.load(path)


def error(runs):
    """The standard error over seeds of the mean over these tasks. `runs` is [task, seed, ...]."""
    return np.sqrt(runs.var(1, ddof=1).mean(0) / (runs.shape[0] * runs.shape[1]))


def factor(ours, theirs):
    """How many times less compute it takes to reach the rival's final mean regret; 0 for never."""
    reached = np.flatnonzero(ours.mean((0, 1)) <= theirs[:, :, -1].mean() + 1e-12)
    return ours.shape[2] / (reached[0] + 1) if len(reached) else 0.0


def factor_range(ours, theirs):
    """The middle 90% of the factor when each task's seeds are resampled."""
    generator, rows = np.random.default_rng(0), np.arange(len(ours))[:, None]

    def resampled(runs):
        return runs[rows, generator.integers(runs.shape[1], size=runs.shape[:2])]

    factors = [factor(resampled(ours), resampled(theirs[:, :, -1:])) for _ in range(RESAMPLES)]
    return np.percentile(factors, [5, 95])


def report(title, names, results):
    print(f"\n## {title}: {len(names)} tasks\n")
    print(
        "| method | regret after 3 | 6 | 10 | 30 trainings | hpod's factor (90% range) |\n" + "|---" * 6 + "|"
    )
    for method, runs in results.items():
        ends = [runs.shape[2] * each // TRAININGS - 1 for each in (3, 6, 10, TRAININGS)]
        cells = [f"{runs[:, :, end].mean():.3f} ± {error(runs[:, :, end]):.3f}" for end in ends]
        gain = ""
        if method != "hpod" and "hpod" in results:
            low, high = factor_range(results["hpod"], runs)
            gain = f"{factor(results['hpod'], runs):.1f} ({low:.1f} to {high:.1f})"
        print(f"| {LABELS[method]} | {' | '.join(cells)} | {gain} |")
    print(f"\n| task | {' | '.join(results)} |\n" + "|---" * (len(results) + 1) + "|")
    for index, name in enumerate(names):
        finals = [runs[index : index + 1, :, -1] for runs in results.values()]
        print(f"| {name} | {' | '.join(f'{each.mean():.3f} ± {error(each):.3f}' for each in finals)} |")


def plot(by_suite, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(by_suite), 3.4), layout="constrained")
    for axes, (suite, results) in zip(
        figure.subplots(1, len(by_suite), squeeze=False)[0], by_suite.items(), strict=True
    ):
        for method, runs in results.items():
            compute = np.arange(1, runs.shape[2] + 1) * TRAININGS / runs.shape[2]
            shown = compute >= 2
            mean, margin = runs.mean((0, 1))[shown], error(runs)[shown]
            axes.plot(compute[shown], mean, label=LABELS[method])
            axes.fill_between(compute[shown], mean - margin, mean + margin, alpha=0.2)
        axes.set(title=SUITES[suite], xlabel="compute, in full trainings", xscale="log")
        axes.set(ylabel="validation loss" if suite == "digits" else "regret")
        axes.set_xticks([2, 3, 6, 10, 30], labels=["2", "3", "6", "10", "30"])
        axes.minorticks_off()
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds lcbench/ and taskset/")
    parser.add_argument("cache", type=Path, help="a folder for finished runs, which are not repeated")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tasks", nargs="+", help="only the tasks with these names")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--plot", type=Path, help="where to write the regret plot")
    arguments = parser.parse_args()
    by_suite = {}
    for suite in arguments.suites:
        if suite != "digits" and not (arguments.data / suite).is_dir():
            parser.error(f"{arguments.data / suite} is missing; docs/search.md says where to get it")
        chosen = [
            each
            for each in tasks.load(suite, arguments.data)
            if each.name in (arguments.tasks or [each.name])
        ]
        if not chosen:
            continue
        by_suite[suite] = {}
        for method in arguments.methods:
            pairs = itertools.product(chosen, range(arguments.seeds))
            runs = [regrets(task, method, seed, arguments.cache) for task, seed in pairs]
            by_suite[suite][method] = np.reshape(runs, (len(chosen), arguments.seeds, -1))
        report(SUITES[suite], [each.name for each in chosen], by_suite[suite])
    if arguments.plot:
        plot(by_suite, arguments.plot)


if __name__ == "__main__":
    main()
