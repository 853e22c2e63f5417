"""Optuna's samplers as searchers. The study is only a cache of the history, and is rebuilt at will."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hpod.model.errors import did_you_mean
from hpod.model.plugins import Finished, Problem, Searcher, TrialView
from hpod.model.registry import import_object
from hpod.model.trial import dominates
from hpod.search import options as checks
from hpod.search.history import Changes, fitting, has_score, is_bad
from hpod.search.optuna_space import OptunaSpace
from hpod.search.sampling import generator
from hpod.spec.places import SettingError
from hpod.spec.values import identity

_Lesson = tuple[dict[str, Any], tuple[float, ...]]


class OptunaSearcher(Searcher):
    """Suggests through any Optuna sampler.

    `sampler` is an instance, a class, `module:Class` or a name in `optuna.samplers`; a class is given
    `options`, and a seed. Crashed and diverged trials count as infinitely bad, stopped ones by their score.
    """

    #: The history that the sampler sees is cut to half of this whenever it grows past it.
    _most: int | None = None

    def __init__(self, sampler: Any, **options: Any) -> None:
        if options and not isinstance(sampler, str) and not callable(sampler):
            raise SettingError("searcher", "a sampler that is already built takes no options.")
        self._sampler = sampler
        self._options = options

    def setup(self, problem: Problem) -> None:
        super().setup(problem)
        self._changes = Changes()
        self._study: Any = None
        self._asked: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._told: dict[int, _Lesson | None] = {}
        self._size = 0
        self._finished = False

    def describe(self) -> str:
        sampler = self._sampler
        name = sampler if isinstance(sampler, str) else getattr(sampler, "__name__", type(sampler).__name__)
        if isinstance(sampler, str) and ":" not in sampler:
            _sampler_class(sampler)  # a misspelt name is refused with the plan, not by the driver
        return f"Optuna's {name}"

    def suggest(self, number: int, trials: Sequence[TrialView]) -> Mapping[str, Any] | Finished:
        import optuna

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                self._catch_up(number, trials)
                if self._finished:
                    return self.FINISHED
                asked = self._study.ask()
                self._asked[number] = (asked, self._space.suggest(asked))
                self._size += 1
                return self._asked[number][1]
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _catch_up(self, number: int, trials: Sequence[TrialView]) -> None:
        changed = [trial for _, trial in self._changes.since(trials)]
        revised = any(
            each.number in self._told and self._told[each.number] != self._lesson(each) for each in changed
        )
        if self._study is None or revised or self._size > (self._most or math.inf):
            self._rebuild(number, trials)
            return
        for trial in changed:
            if trial.number in self._asked and identity(self._asked[trial.number][1]) != identity(
                trial.params
            ):
                self._refuse(trial.number)
            if trial.state.ended and trial.number not in self._told:
                lesson = self._told[trial.number] = self._lesson(trial)
                if trial.number in self._asked:
                    self._tell(self._asked.pop(trial.number)[0], lesson and lesson[1])
                elif lesson:
                    self._add(lesson)
        if number in self._asked:
            self._refuse(number)

    def _lesson(self, trial: TrialView) -> _Lesson | None:
        if not trial.state.ended or trial.discarded or not (is_bad(trial) or has_score(trial)):
            return None
        params = fitting(self.problem.space, trial.params)
        losses = (math.inf,) * len(self.problem.objectives) if is_bad(trial) else trial.losses
        return None if params is None else (params, losses)

    def _refuse(self, number: int) -> None:
        """The suggestion was not run: it broke a constraint, which is worth learning, or was a repeat."""
        asked, params = self._asked.pop(number)
        self._tell(asked, None if self.problem.allows(params) else (math.inf,) * len(self.problem.objectives))

    def _tell(self, asked: Any, losses: Sequence[float] | None) -> None:
        import optuna

        try:
            if losses is None:
                self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
            else:
                self._study.tell(asked, list(losses))
        except RuntimeError as error:
            # An exhaustive sampler ends a study by a call that works only inside Optuna's own loop.
            if "Study.stop" not in str(error):
                raise
            self._finished = True

    def _add(self, lesson: _Lesson) -> None:
        import optuna

        params, distributions = self._space.encode(lesson[0])
        self._size += 1
        samplers = optuna.samplers
        if isinstance(
            self._study.sampler, (samplers.NSGAIISampler, samplers.NSGAIIISampler, samplers.CmaEsSampler)
        ):
            # These learn only from trials that they have sampled for, and so given a generation.
            self._study.enqueue_trial(params)
            asked = self._study.ask(distributions)
            _ = asked.relative_params
            self._tell(asked, lesson[1])
        else:
            trial = optuna.trial.create_trial(params=params, distributions=distributions, values=lesson[1])
            self._study.add_trial(trial)

    def _rebuild(self, number: int, trials: Sequence[TrialView]) -> None:
        import optuna

        directions = ["minimize"] * len(self.problem.objectives)
        self._space = OptunaSpace(self.problem.space)
        self._study = optuna.create_study(directions=directions, sampler=self._build(number))
        self._asked = {}
        self._size = 0
        self._told = {
            each.number: self._told.get(each.number) if self._is_same(each) else self._lesson(each)
            for each in trials
            if each.state.ended
        }
        lessons = [
            each for each in (*map(self._lesson, self.problem.warm_start), *self._told.values()) if each
        ]
        for lesson in self._selection(lessons):
            self._add(lesson)

    def _is_same(self, trial: TrialView) -> bool:
        known = self._told.get(trial.number)
        return known is not None and known[1] == trial.losses and not (trial.discarded or is_bad(trial))

    def _selection(self, lessons: list[_Lesson]) -> list[_Lesson]:
        """The best of the older trials, and the latest."""
        if self._most is None or len(lessons) <= self._most // 2:
            return lessons
        latest = self._most * 2 // 5
        return [*_leaders(lessons[:-latest], self._most // 10), *lessons[-latest:]]

    def _build(self, number: int) -> Any:
        # With the seed it had before, a rebuilt sampler would repeat its first points.
        if not isinstance(self._sampler, str) and not callable(self._sampler):
            if number:
                self._sampler.reseed_rng()
            return self._sampler
        factory = _sampler_class(self._sampler) if isinstance(self._sampler, str) else self._sampler
        options = self._defaults() | self._options
        if "seed" in inspect.signature(factory).parameters:
            options["seed"] = generator(self.problem, f"optuna:{options.get('seed')}", number).getrandbits(31)
        return factory(**options)

    def _defaults(self) -> dict[str, Any]:
        return {}


class TpeSearcher(OptunaSearcher):
    _most = 600

    def __init__(self, startup: int = 10) -> None:
        super().__init__("TPESampler", n_startup_trials=checks.whole("searcher.startup", startup, 1))

    def describe(self) -> str:
        return "Optuna's tree-structured Parzen estimator"

    def _defaults(self) -> dict[str, Any]:
        conditional = any(each.when for each in self.problem.space.parameters)
        return {"multivariate": True, "constant_liar": True, "group": conditional}


class Nsga2Searcher(OptunaSearcher):
    def __init__(self, population: int | None = None) -> None:
        super().__init__("NSGAIISampler")
        if population is not None:
            self._options["population_size"] = checks.whole("searcher.population", population, 2)
        self._most = 20 * (population or 50)

    def describe(self) -> str:
        return f"Optuna's NSGA-II, in generations of {(self._defaults() | self._options)['population_size']}"

    def _defaults(self) -> dict[str, Any]:
        # Optuna's 50 would leave a small budget with nothing but its first, random generation.
        return {"population_size": min(50, max(6, round(math.sqrt(self.problem.trials or 2500) * 1.5)))}


def _sampler_class(name: str) -> Callable[..., Any]:
    import optuna

    known = [each for each in optuna.samplers.__all__ if each.endswith("Sampler")]
    if ":" not in name and name not in known:
        raise SettingError("searcher.sampler", f"Optuna has none named {name}.{did_you_mean(name, known)}")
    found: Callable[..., Any] = import_object(name if ":" in name else f"optuna.samplers:{name}")
    return found


def _leaders(lessons: list[_Lesson], most: int) -> list[_Lesson]:
    """The Pareto front, thinned or filled up to `most`. For one objective these are simply the best."""
    front: list[_Lesson] = []
    rest: list[_Lesson] = []
    for lesson in sorted(lessons, key=lambda each: each[1]):
        (rest if any(dominates(each[1], lesson[1]) for each in reversed(front)) else front).append(lesson)
    return [*front[:: math.ceil(len(front) / most)], *rest][:most]
