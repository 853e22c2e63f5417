"""Spaces that trials reveal as they run, without any process."""

import math
import statistics

import pytest

from hpod.engine.proposer import News, Proposer, make_problem
from hpod.model.errors import InputError
from hpod.model.progress import Scoring
from hpod.model.ranges import Range
from hpod.model.states import TrialState
from hpod.model.trial import Trial
from hpod.runtime import trial as public
from hpod.runtime.job import Job
from hpod.runtime.session import Session
from hpod.search import catalogue
from hpod.search.discovery import space_of
from hpod.spec.loading import load_mapping
from hpod.spec.space import Space


class Recording(Session):
    def __init__(self, job):
        super().__init__(job)
        self.asked = {}

    def _note_answer(self, name, asked, value):
        self.asked[name] = asked


def handle(**job):
    return public.Trial(Recording(Job(Scoring(()), **job)))


def search(objective, trials, seed=0, searcher="auto"):
    """The records of a search in which each trial ends before the next is chosen."""
    settings = load_mapping({"minimize": "loss", "trials": trials, "searcher": searcher}, needs_code=False)
    made = catalogue.make_searcher(settings)
    proposer = Proposer(settings, make_problem(settings, seed), made, (), {})
    proposer.set_up()
    records = []
    for number in range(trials):
        trial = handle(offers=proposer.propose().offers, configuration=f"{seed}:{number}")
        loss = objective(trial)
        record = Trial(number, number, trial._session.answers.given, 0, state=TrialState.COMPLETED)
        record.asked = trial._session.asked
        record.progress.add(1, {"loss": loss}, settings.scoring)
        proposer.observe(News(number, {number: (number, record.view(settings.objectives))}, [], True))
        records.append(record)
    return records


def branches(trial):
    if trial.suggest_categorical("model", ["linear", "tree", "net"]) == "linear":
        return 1 + math.log10(trial.suggest_float("c", 1e-3, 1e3, log=True)) ** 2
    if trial.suggest_categorical("model", ["linear", "tree", "net"]) == "tree":
        return 0.8 + abs(trial.suggest_int("depth", 1, 12) - 5) / 10
    layers = trial.suggest_int("layers", 1, 3)
    widths = [trial.suggest_float(f"width{layer}", 0, 1) for layer in range(layers)]
    rate = trial.suggest_float("lr", 1e-5, 1, log=True)
    return abs(layers - 2) / 2 + sum((each - 0.7) ** 2 for each in widths) + (math.log10(rate) + 3) ** 2 / 4


def best(records):
    return min(each.progress.scores["loss"] for each in records)


def test_the_conditions_are_found():
    space = space_of(Space(), search(branches, 60, searcher="random"))
    assert {each.name: each.when and each.when.text for each in space.parameters} == {
        "model": None,
        "c": 'model in ["linear"]',
        "depth": 'model in ["tree"]',
        "layers": 'model in ["net"]',
        "width0": 'model in ["net"]',
        "width1": "layers > 1",
        "width2": "layers > 2",
        "lr": 'model in ["net"]',
    }
    assert space["lr"].prior.text == "loguniform(1e-05, 1)"


@pytest.mark.slow
@pytest.mark.parametrize("searcher", ["auto", "tpe"])
def test_a_conditional_space_is_modelled(searcher):
    def typical(name):
        return statistics.median(best(search(branches, 60, seed, name)) for seed in range(7))

    assert typical(searcher) < typical("random") / 2


def test_a_range_that_depends_on_an_answer_is_kept_to_and_modelled():
    def triangle(trial):
        high = trial.suggest_float("high", 0, 1)
        low = trial.suggest_float("low", 0, high)
        assert 0 <= low <= high
        return (high - 0.6) ** 2 + (low - 0.4) ** 2

    assert statistics.median(best(search(triangle, 40, seed)) for seed in range(3)) < 1e-3


def test_a_small_space_is_covered_before_a_point_comes_again():
    def grid(trial):
        return trial.suggest_int("a", 0, 2) + trial.suggest_categorical("b", [0.5, 0.25])

    records = search(grid, 8)
    assert len({tuple(each.params.values()) for each in records[:6]}) == 6


def test_answers_follow_from_the_job():
    def ask(**job):
        trial = handle(configuration="1:2", **job)
        return trial.suggest_float("x", 0, 1), trial.suggest_int("a.n", 1, 9, step=2)

    drawn = ask()
    assert ask() == drawn
    assert ask(offers={"x": 0.25, "a.n": 7}) == (0.25, 7)
    assert ask(offers={"x": 1.5, "a.n": 4}) == drawn
    assert ask(offers={"x": 0.25}, answers={"x": 3, "a.n": 20}) == (3.0, 20)
    assert ask(config={"x": 8, "a": {"n": 2}}, answers={"x": 3}) == (8, 2)


def test_objects_are_chosen_by_their_names():
    choices = [math.sqrt, (1, 2), lambda: 1, lambda: 2, None, "sqrt"]
    labels = ["sqrt #0", (1, 2), "<lambda>", "<lambda> #3", None, "sqrt"]
    for label, choice in zip(labels, choices, strict=True):
        trial = handle(answers={"f": label})
        assert trial.suggest_categorical("f", choices) is choice
        assert trial._session.asked == {"f": Range(choices=labels)}


def test_a_range_of_one_value_gives_it():
    assert handle().suggest_int("n", 3, 3) == 3
    assert handle().suggest_float("x", 0.5, 0.6, step=1) == 0.5
    assert handle(answers={"x": 0.3}).suggest_float("x", 0.1, 0.3, step=0.2) == 0.3


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda trial: trial.suggest_float("lr", 1, 0), "parameter lr: the lower bound goes first"),
        (lambda trial: trial.suggest_float("lr", -5, -1, log=True), "not exponents"),
        (lambda trial: trial.suggest_float("lr", "1e-3", 1), "finite numbers"),
        (lambda trial: trial.suggest_int("n", 0.5, 3), "suggest_float"),
        (lambda trial: trial.suggest_categorical("c", []), "nothing to choose"),
        (lambda trial: trial.suggest_categorical("given", ["a"]), 'to be "b"'),
        (lambda trial: trial.suggest_float(0, 1, 2), "name is text"),
    ],
)
def test_a_bad_question_is_refused(ask, words):
    with pytest.raises(InputError, match=words):
        ask(handle(answers={"given": "b"}))
