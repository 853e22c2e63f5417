"""Simulated searches whose truth is known, for explain.py. Each is simulated once, and kept in a folder."""

import copy
import dataclasses
import math
import pickle
import random
import zlib

from hpod.model.states import ExperimentState
from hpod.results.source import Overview, RevisionSummary
from hpod.testing.simulator import Simulation

STEPS = 16
_NOISE = 0.01
_LOW, _DECADES = -5, 3


def cached(path, compute, *arguments):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute(*arguments)))
    return pickle.loads(path.read_bytes())


def records(simulation):
    """The trials and the overview, as `explain` takes them."""
    state = simulation.engine.state
    revision = RevisionSummary(state.settings.to_dict(), "")
    overview = Overview("", "simulated", ExperimentState.COMPLETED, "", 0, (revision,))
    return copy.deepcopy(list(state.trials)), overview


@dataclasses.dataclass
class Problem:
    """A loss over `size` logarithmic parameters. Odd seeds have learning curves, and so early stopping."""

    seed: int
    size: int
    loss: object  # of the parameters' places in their first ranges, which are 0 and 1 at the bounds
    truth: object
    slowed_by: int | None = None  # a parameter that changes how soon the loss is reached, and not the loss

    def units(self, config):
        return [(math.log10(config[f"x{index}"]) - _LOW) / _DECADES for index in range(self.size)]

    def search(self, trials, **keys):
        noise = random.Random(self.seed)
        steps = STEPS if self.seed % 2 or self.slowed_by is not None else 1

        def curve(config):
            units = self.units(config)
            end = self.loss(units) + noise.gauss(0, _NOISE)
            lag = noise.uniform(0.9, 1.1) + (0 if self.slowed_by is None else 2 * units[self.slowed_by])
            return [end + lag * (1 / step - 1 / steps) for step in range(1, steps + 1)], 1.0

        prior = f"loguniform(1e{_LOW}, 1e{_LOW + _DECADES})"
        experiment = {"minimize": "loss", "trials": trials, "seed": self.seed}
        experiment |= {"space": {f"x{index}": prior for index in range(self.size)}}
        experiment |= {"max_steps": steps if steps > 1 else None}
        simulation = Simulation(experiment | keys, curve)
        simulation.run()
        return records(simulation)


def _bowl(generator, centres):
    """Some are steeper on one side, as for a learning rate."""
    weights = [generator.uniform(1, 3) for _ in centres]
    skews = [generator.choice((1, 1, 3)) for _ in centres]

    def loss(units):
        terms = ((weights[at], skews[at], units[index] - centres[index]) for at, index in enumerate(centres))
        return sum(weight * (skew if off > 0 else 1) * off**2 for weight, skew, off in terms)

    return loss


def _inner_centres(generator, indices):
    return {index: generator.uniform(0.25, 0.75) for index in indices}


def inside(seed):
    """One to four parameters have their optimum in the middle half, and up to two more do nothing."""
    generator = random.Random(f"inside:{seed}")
    centres = _inner_centres(generator, range(generator.randint(1, 4)))
    return Problem(seed, len(centres) + generator.randint(0, 2), _bowl(generator, centres), None)


def outside(seed, beyond=None):
    """Likewise, but the optimum of x0 lies 10 to 50% of its range beyond a bound."""
    generator = random.Random(f"outside:{seed}")
    centres = _inner_centres(generator, range(generator.randint(1, 4)))
    side = generator.choice(("lower", "upper"))
    beyond = beyond or generator.uniform(0.1, 0.5)
    centres[0] = 1 + beyond if side == "upper" else -beyond
    return Problem(seed, len(centres) + generator.randint(0, 2), _bowl(generator, centres), side)


def tenfold(seed):
    problem = outside(seed, beyond=1 / _DECADES)
    optimum = 1 + 1 / _DECADES if problem.truth == "upper" else -1 / _DECADES
    return dataclasses.replace(problem, truth=10 ** (_LOW + _DECADES * optimum))


def two_of_ten(seed):
    generator = random.Random(f"two:{seed}")
    pair = generator.sample(range(10), 2)
    return Problem(seed, 10, _bowl(generator, _inner_centres(generator, pair)), pair)


def two_together(seed):
    """Averaged over the other, neither has any effect."""
    generator = random.Random(f"together:{seed}")
    one, other = generator.sample(range(10), 2)
    shape = generator.choice(
        (
            lambda x, y: 4 * (x - 0.5) * (y - 0.5),
            lambda x, y: math.sin(2 * math.pi * x) * math.sin(2 * math.pi * y),
            lambda x, y: float((x > 0.5) != (y > 0.5)),
        )
    )
    return Problem(seed, 10, lambda units: shape(units[one], units[other]), [one, other])


def slow_starts(seed):
    """As `two_of_ten`, but a third parameter decides much of the early steps."""
    problem = two_of_ten(seed)
    return dataclasses.replace(problem, slowed_by=min(set(range(10)) - set(problem.truth)))


def large():
    """10,000 trials, as 40 copies of a search with early stopping."""
    trials, overview = slow_starts(0).search(250, searcher="random")
    copies = [dataclasses.replace(each, number=at, point=at) for at, each in enumerate(trials * 40)]
    return copies, overview


def on_table(task, seed, trials):
    """The records after a quarter, a half and all of the trials, each with the regret of its best."""
    seed = zlib.crc32(f"{task.name}:{seed}".encode()) >> 1
    train = task.start(seed)
    trainings = []

    def curve(config):
        trainings.append(training := train(config))
        return training.values, training.seconds

    experiment = {"space": task.space, "minimize": "loss", "max_steps": task.steps}
    simulation = Simulation(experiment | {"trials": trials, "seed": seed}, curve)
    state = simulation.engine.state
    stages = []
    reports = []
    for share in (4, 2, 1):
        while sum(each.state.ended for each in state.trials) < trials // share:
            reports = simulation.run(until=len(reports) + task.steps if task.steps else len(reports) + 1)
        worth = trainings[state.standing.best].worth
        score = state.standing.best_score if worth is None else worth
        stages.append((*records(simulation), (score - task.best) / (task.median - task.best)))
    return stages
