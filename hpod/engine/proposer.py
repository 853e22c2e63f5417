"""Between the searcher and the engine: the history it sees, and the checks on what it suggests."""

from __future__ import annotations

import dataclasses
import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hpod.engine.inputs import SearchOver, Suggestion
from hpod.model import codec
from hpod.model.experiment import EarlierTrial, Memory, Round
from hpod.model.kinds import as_json
from hpod.model.messages import Event
from hpod.model.plugins import Finished, Problem, Result, Searcher, TrialView
from hpod.model.progress import Objective, finite
from hpod.model.states import TrialState
from hpod.model.units import count
from hpod.model.values import plain
from hpod.search import catalogue
from hpod.search.discovery import Discovery
from hpod.search.sampling import acceptable
from hpod.spec.priors import Choices, Prior
from hpod.spec.settings import Settings
from hpod.spec.values import identity

_ASKS = 20
_DRAWS = 20_000
_MOST_SCANNED = 1_000_000


def make_problem(settings: Settings, seed: int, warm_start: Sequence[EarlierTrial] = ()) -> Problem:
    objectives = settings.objectives
    earlier = tuple(
        TrialView(
            number,
            each.params,
            each.state,
            each.step,
            tuple(o.loss(each.scores.get(o.name)) for o in objectives),
        )
        for number, each in enumerate(warm_start)
    )
    return dataclasses.replace(catalogue.make_problem(settings, seed), warm_start=earlier)


@dataclass(frozen=True)
class News:
    """A committed round, copied for another thread."""

    round: int
    runs: dict[int, tuple[int, TrialView]]  # by trial number: its configuration's number, and how it stands
    events: list[Event]
    discovers: bool = False  # trials ask for parameters as they run

    @classmethod
    def of(cls, round: Round, objectives: Sequence[Objective]) -> News:
        runs = {
            each.number: (each.point, each.view(objectives)) for each in round.trials if not each.confirming
        }
        return cls(round.number, runs, round.events, round.standing.discovers)


class Proposer:
    """Its methods let the searcher's errors through."""

    def __init__(
        self,
        settings: Settings,
        problem: Problem,
        searcher: Searcher,
        views: Iterable[tuple[int, TrialView]],
        memories: Mapping[str, Memory],
        discovers: bool = False,
    ) -> None:
        self.name = f"searcher {settings.searcher.name}"
        self._settings = settings
        self._problem = dataclasses.replace(problem, is_new=self._is_new)
        self._searcher = searcher
        self._memory = memories.get(self.name)
        self.heard = self._memory.round if self._memory else -1
        self._history: list[TrialView] = []
        self._runs: dict[int, dict[int, TrialView]] = defaultdict(dict)
        self._seen: set[Hashable] = set()
        self._unscanned: Iterator[dict[str, Any]] | None = None
        self._discovery = Discovery(settings.space)
        self._discovers = discovers
        self._baseline: dict[str, Any] | None = None
        for point, view in views:
            self._record(point, view)
        self._initial_left = _untried(settings.initial, self._history)

    @property
    def listens(self) -> bool:
        """Whether the searcher wants events, beyond the history that `suggest` is given."""
        kind = type(self._searcher)
        return kind.on_result is not Searcher.on_result or kind.on_end is not Searcher.on_end

    @property
    def points(self) -> int:
        return len(self._history)

    def start_with(self, baseline: dict[str, Any] | None) -> None:
        self._baseline = baseline

    def set_up(self) -> None:
        self._searcher.setup(self._problem)
        if self._memory and (state := codec.unpack(self._memory.state)) is not None:
            self._searcher.set_state(state)

    def memory(self) -> Memory | None:
        state = self._searcher.get_state()
        return Memory(self.heard, codec.pack(state)) if state is not None or self.listens else None

    def _follow_discovery(self) -> None:
        """To the searcher, a space that has grown is an update of the experiment."""
        space = self._discovery.space()
        if space == self._problem.space and self._problem.space.is_open:
            return
        self._problem = dataclasses.replace(self._problem, space=space)
        self._seen = {space.key(each.params) for each in self._history}
        state = self._searcher.get_state()
        self._searcher.setup(self._problem)
        if state is not None:
            self._searcher.set_state(state)

    def observe(self, news: News) -> None:
        self._discovers |= news.discovers
        for point, view in news.runs.values():
            self._record(point, view)
        self.replay(news)

    def replay(self, news: News) -> None:
        """Tell the searcher of a round's events, whose trials the history has already."""
        first = self._settings.objectives[0]
        for event in news.events if self.listens else ():
            if event.trial not in news.runs:
                continue
            point, view = news.runs[event.trial]
            data = event.data
            if event.kind == "result" and data["fresh"] and not data["final"]:
                result = Result(
                    data["step"],
                    data["metrics"],
                    first.loss(finite(data["metrics"].get(first.name))),
                    data["rung"],
                )
                self._searcher.on_result(dataclasses.replace(view, number=point), result)
            elif event.kind == "end" and data["point_done"]:
                self._searcher.on_end(
                    self._history[point]
                    if self._settings.repeats > 1
                    else dataclasses.replace(view, number=point)
                )
        self.heard = news.round

    def _record(self, point: int, view: TrialView) -> None:
        space = self._problem.space
        if view.asked:
            self._discovery.enter(view)
        if self._settings.repeats > 1:
            self._runs[point][view.number] = view
            view = _mean(list(self._runs[point].values()))
        if view.number != point:
            view = dataclasses.replace(view, number=point)
        if point == len(self._history):
            self._history.append(view)
        elif not space.is_open or view.params == self._history[point].params:
            self._history[point] = view
            return
        self._history[point] = view
        # A point from outside the space, as a baseline may be, leaves each of its points still to try.
        if not space.finite or space.contains(view.params):
            self._seen.add(space.key(view.params))

    def _is_new(self, params: Mapping[str, Any]) -> bool:
        return self._problem.space.key(params) not in self._seen

    def propose(self) -> Suggestion | SearchOver | None:
        """None if the searcher has nothing yet."""
        point = self.points
        rng = random.Random(f"{self._problem.seed}:fallback:{point}")
        if self._discovers:
            self._follow_discovery()
        found = self._given(point, rng) or self._ask(point, rng)
        if isinstance(found, SearchOver):
            return dataclasses.replace(found, of_closed_space=not (self._discovers or found.failed))
        if found:
            unscored = (math.inf,) * len(self._problem.objectives)
            self._record(point, TrialView(point, found.params | found.offers, losses=unscored))
            self._runs.pop(point, None)
        return found

    def _given(self, point: int, rng: random.Random) -> Suggestion | None:
        """The baseline, and then the initial configurations."""
        if baseline := self._baseline:
            self._baseline = None
            self._initial_left = _untried(self._initial_left, [TrialView(point, baseline)])
            return Suggestion(point, baseline, baseline=True)
        space = self._settings.space
        while self._initial_left:
            given = self._initial_left.pop(0)
            answers = {name: value for name, value in given.items() if name not in space}
            for _ in range(_ASKS):
                params = space.complete(given, rng)
                if answers or acceptable(self._problem, params):
                    return Suggestion(point, params | answers)
        return None

    def _suggestion(self, point: int, params: dict[str, Any]) -> Suggestion:
        space = self._settings.space
        declared = {name: value for name, value in params.items() if name in space}
        return Suggestion(point, declared, {name: params[name] for name in params if name not in space})

    def _ask(self, point: int, rng: random.Random) -> Suggestion | SearchOver | None:
        space = self._problem.space
        if space.finite and len(self._seen) >= (space.size or 0):
            return self._fall_back(point, rng, draws=0)
        for _ in range(_ASKS):
            answer = self._searcher.suggest(point, self._history)
            if answer is None:
                return None
            if isinstance(answer, Finished):
                left = self._fall_back(point, rng, draws=100) if space.finite or not point else None
                return left if isinstance(left, SearchOver) else SearchOver(f"the {self.name} has finished")
            if acceptable(self._problem, params := self._checked(answer)):
                return self._suggestion(point, params)
        return self._fall_back(point, rng, _DRAWS)

    def _checked(self, answer: object) -> dict[str, Any]:
        space = self._problem.space
        if not isinstance(answer, Mapping):
            raise TypeError(f"suggest returned {answer!r}; return a dict, None or Searcher.FINISHED")
        flat = {
            name: _as_offered(value, space[name].prior) if name in space else value
            for name, value in _flat_params(answer, set(space.names))
        }
        params = space.active(flat)
        if flat.keys() - set(space.names) or not space.contains(params):
            raise ValueError(f"suggest returned {flat}, which is not a point of the space {space.to_dict()}")
        return params

    def _fall_back(self, point: int, rng: random.Random, draws: int) -> Suggestion | SearchOver:
        """Find any acceptable point, or the reason that there is none."""
        space = self._problem.space
        scannable = space.finite and (space.size or 0) <= _MOST_SCANNED
        for _ in range(min(draws, 100) if scannable else _DRAWS):
            if acceptable(self._problem, params := space.sample(rng)):
                return self._suggestion(point, params)
        if scannable:
            self._unscanned = self._unscanned or space.points()
            for params in self._unscanned:
                if acceptable(self._problem, params):
                    return self._suggestion(point, params)
        if scannable and point:
            return SearchOver(f"the space is exhausted after {count(point, 'configuration')}")
        constraints = "; ".join(each.text for each in self._settings.param_constraints)
        tried = "no point of the space" if scannable else f"none of {_DRAWS} random points"
        return SearchOver(f"{tried} meets the constraints ({constraints}); loosen them", failed=not point)


def _as_offered(value: Any, prior: Prior) -> Any:
    """A searcher may answer with NumPy's values, or with a list for a tuple."""
    if isinstance(prior, Choices) and prior.contains(value):
        return prior.coerce(value)
    return prior.coerce(plain(as_json(value)))


def _untried(initial: Sequence[dict[str, Any]], history: Sequence[TrialView]) -> list[dict[str, Any]]:
    """Each trial accounts for at most one of the configurations to try first."""
    left = list(initial)
    for trial in history if left else ():
        for index, given in enumerate(left):
            if all(
                identity(trial.params.get(name, value)) == identity(value) for name, value in given.items()
            ):
                del left[index]
                break
    return left


def _flat_params(nested: Mapping[Any, Any], names: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten down to the parameters' names and no further, since a choice may itself be a mapping."""
    for key, value in nested.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and name not in names:
            yield from _flat_params(value, names, f"{name}.")
        else:
            yield name, value


def _mean(runs: list[TrialView]) -> TrialView:
    """The repeats of a configuration as one trial, which has no score until all have ended."""
    pending = [each for each in runs if not each.state.ended]
    if pending:
        return dataclasses.replace(pending[0], losses=(math.inf,) * len(pending[0].losses), rungs={})
    scored = [
        each
        for each in runs
        if each.state is not TrialState.FAILED and not each.discarded and math.inf not in each.losses
    ]
    if not scored:
        return runs[0]
    losses = tuple(
        math.fsum(column) / len(scored) for column in zip(*(each.losses for each in scored), strict=True)
    )
    furthest = max(scored, key=lambda each: each.step)
    return dataclasses.replace(furthest, losses=losses, feasible=all(each.feasible for each in scored))
