"""Hold `hpod explain` against simulated searches whose truth is known. See docs/explaining.md."""

import argparse
import itertools
import math
import time
from pathlib import Path

import tasks
import truths
from threadpoolctl import threadpool_limits

from hpod.results.explaining.explanation import explain
from hpod.results.explaining.margins import leaders

FAMILIES = ("lcbench", "taskset", "translate", "vision", "finetune", "rl", "xgb-count")
GAINS = (0.02, 0.05, 0.1)  # of the way from a task's median to its best


def flags_its_side(problem, found):
    return ("x0", problem.truth) in {(each["parameter"], each["side"]) for each in found.bounds}


def finds_the_two(problem, found):
    return set(list(found.importance)[:2]) == {f"x{index}" for index in problem.truth}


def finds_the_optimum_next(problem, found):
    """The simulator has no warm start, so the second search does without."""
    keys = {key: found.next.get(key) for key in ("space", "config", "initial", "seed")}
    trials, overview = problem.search(found.trials, **keys)
    best = leaders(trials, overview.objectives)[0]
    return abs(math.log(best.params.get("x0", math.inf) / problem.truth)) < math.log(2)


CASES = [
    ("an optimum beyond a bound is flagged", truths.outside, 40, flags_its_side),
    ("any range is flagged, with the optimum inside", truths.inside, 40, lambda _, found: bool(found.bounds)),
    ("the two of ten that matter come first", truths.two_of_ten, 60, finds_the_two),
    ("the same, where they act only together", truths.two_together, 100, finds_the_two),
    ("the same, where a third slows the start", truths.slow_starts, 60, finds_the_two),
    (
        "`--next` comes within a factor of 2 of an optimum missed tenfold",
        truths.tenfold,
        40,
        finds_the_optimum_next,
    ),
]


def known_truths(arguments):
    print(f"| of {arguments.seeds} searches | trials | count |\n|---|---|---|")
    for title, make, trials, holds in CASES:
        count = 0
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            problem = make(seed)
            path = arguments.cache / make.__name__ / f"{seed}.pkl"
            count += holds(problem, explain(*truths.cached(path, problem.search, trials)))
        print(f"| {title} | {trials} | {count} |", flush=True)


def more_trials(arguments):
    """A verdict is given after a quarter and after half of a search, and held against twice the trials."""
    gains = {"unlikely": [], "possible": []}
    for family in FAMILIES:
        chosen = tasks.load(family, arguments.data)
        for index in range(arguments.seeds // 5 if chosen else 0):
            turn, place = divmod(index, len(chosen))
            trials = 200 if (turn + place) % 2 else 100
            path = arguments.cache / family / f"{arguments.first_seed + index}.pkl"
            stages = truths.cached(path, truths.on_table, chosen[place], arguments.first_seed + index, trials)
            for (records, overview, regret), (*_, later) in itertools.pairwise(stages):
                if verdict := explain(records, overview).more_trials:
                    gains[verdict].append(regret - later)
    print("\n| verdict | times |", *(f"gained under {each:.0%} |" for each in GAINS))
    print("|---" * (2 + len(GAINS)) + "|")
    for verdict, found in gains.items():
        print(f"| {verdict} | {len(found)} |", *(f"{sum(each < most for each in found)} |" for most in GAINS))


def speed(arguments):
    records = truths.cached(arguments.cache / "large.pkl", truths.large)
    start = time.process_time()
    explain(*records)
    print(f"\n10,000 trials of 10 parameters: {time.process_time() - start:.2f} s of processor time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cache", type=Path, help="a folder for the searches; empty it when hpod's search changes"
    )
    parser.add_argument(
        "--data", type=Path, help="the folder of docs/search.md, for the verdict on more trials"
    )
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000, help="the thresholds were chosen on 0 to 99")
    arguments = parser.parse_args()
    threadpool_limits(1)
    known_truths(arguments)
    if arguments.data:
        more_trials(arguments)
    speed(arguments)


if __name__ == "__main__":
    main()
