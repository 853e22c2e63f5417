"""The processor time of one suggestion in 10 dimensions, as the history grows. See docs/search.md."""

import dataclasses
import random
import statistics
import time

from hpod.model.plugins import TrialView
from hpod.model.states import TrialState
from hpod.search import catalogue
from hpod.spec.loading import load_mapping

SPACE = {f"x{index}": "uniform(0, 1)" for index in range(10)}
TIMED = 40


def ended(number, params):
    loss = sum((each - 0.3) ** 2 for each in params.values())
    return TrialView(number, params, TrialState.COMPLETED, 1, (loss,))


def milliseconds(searcher, size):
    settings = load_mapping({"minimize": "loss", "space": SPACE, "searcher": searcher}, needs_code=False)
    generator, made = random.Random(0), catalogue.make_searcher(settings)
    made.setup(dataclasses.replace(catalogue.make_problem(settings, 0), trials=None))
    history, times = [ended(number, settings.space.sample(generator)) for number in range(size)], []
    for number in range(size, size + 1 + TIMED):
        start = time.process_time()
        params = made.suggest(number, history)
        times.append(1000 * (time.process_time() - start))
        history.append(ended(number, params))
    # The first suggestion imports libraries and reads the whole history, once in a driver's life.
    return f"{statistics.median(times[1:]):.1f} (worst {max(times[1:]):.1f})"


if __name__ == "__main__":
    print("| trials | auto, ms | tpe, ms |\n|---|---|---|")
    for size in (100, 1000, 10_000):
        cells = [milliseconds(each, size) for each in ({"name": "auto", "explore": 0}, "tpe")]
        print(f"| {size:,} | {' | '.join(cells)} |")
