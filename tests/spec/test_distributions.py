"""SciPy's and Optuna's distributions in a space that is given in Python."""

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import stats

from hpod.model.errors import InputError
from hpod.spec.loading import load_mapping
from hpod.spec.priors import parse_prior
from hpod.spec.settings import Settings
from hpod.testing.simulator import Simulation


def settings_of(space, **keys):
    return load_mapping({"minimize": "loss", "space": space, **keys}, needs_code=False)


def stored(given):
    return Settings.from_dict(settings_of({"group": {"x": given}}).to_dict()).space["group.x"].prior


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (stats.uniform(2, 3), "uniform(2, 5)"),
        (stats.uniform(), "uniform(0, 1)"),
        (stats.loguniform(np.float64(1e-4), b=10), "loguniform(1e-4, 10)"),
        (stats.reciprocal(1, 4, scale=2), "loguniform(2, 8)"),
        (stats.randint(1, 9), "uniform(1, 8, discrete=True)"),
        (stats.randint(3, 4), "choices([3])"),
        (stats.norm(scale=2), "normal(0, 2)"),
        (stats.Normal(mu=1, sigma=2), "normal(1, 2)"),
        (stats.Uniform(a=2, b=3), "uniform(2, 3)"),
        (stats.rv_discrete(values=([1, 5, 7], [0.25, 0.75, 0])), "choices([1, 5], weights=[0.25, 0.75])"),
        (stats.beta(2, b=5), "scipy(beta, {b: 5, a: 2})"),
        (stats.expon, "scipy(expon, {})"),
        (FloatDistribution(1e-3, 1, log=True), "loguniform(1e-3, 1)"),
        (FloatDistribution(0, 1, step=0.25), "uniform(0, 1, step=0.25)"),
        (FloatDistribution(0.5, 0.5), "[0.5]"),
        (IntDistribution(1, 9), "uniform(1, 9, discrete=True)"),
        (IntDistribution(16, 64, step=16), "uniform(16, 64, step=16)"),
        (IntDistribution(1, 99, log=True), "loguniform(1, 99, discrete=True)"),
        (CategoricalDistribution(["adam", None, 1]), "choices([adam, null, 1])"),
    ],
)
def test_it_becomes_the_prior_with_the_same_values(given, text):
    assert stored(given) == parse_prior(text if text[0] != "[" else f"choices({text})")


@pytest.mark.parametrize(
    "law",
    [
        stats.expon(scale=100),
        stats.lognorm(0.5, 1, 2),
        stats.truncnorm(0, np.inf),
        stats.loguniform(1, 10, loc=-1),
        stats.poisson(3, loc=1),
        stats.binom(4, 0.3),
    ],
)
def test_any_other_of_scipys_keeps_its_quantiles_and_its_type(law):
    prior = stored(law)
    for unit in (0.03, 0.5, 0.9):
        value = prior.from_unit(unit)
        assert value == pytest.approx(law.ppf(unit))
        assert type(value) is (int if hasattr(law, "pmf") else float)
        assert prior.from_unit(prior.to_unit(value)) == pytest.approx(value)
    assert prior.contains(prior.from_unit(0)) and prior.contains(prior.from_unit(1))
    assert not prior.contains(-1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (stats.uniform(0, -1), "uniform is not defined for"),
        (stats.norm([0, 1], 1), "norm needs one number for each argument"),
        (stats.beta, "beta takes a, b, loc, scale"),
        (stats.dirichlet([1, 1]), "a dirichlet_frozen cannot be stored"),
        (stats.rv_histogram(([1, 2], [0, 1, 2])), "a rv_histogram cannot be stored"),
        ("scipy(bta, {a: 1})", "Did you mean beta"),
    ],
)
def test_what_is_no_prior_is_refused_with_its_place(given, message):
    with pytest.raises(InputError, match=rf"space\.group\.x: .*{message}"):
        stored(given)


@pytest.mark.parametrize("searcher", ["qmc", "tpe", "auto"])
def test_the_searchers_find_their_way_in_one(searcher):
    received = []

    def curve(config):
        received.append(config)
        return [abs(config["x"] - 3) + abs(config["k"] - 2)], 1.0

    space = {"x": stats.gamma(3), "k": stats.geom(0.3)}
    Simulation(
        {"minimize": "loss", "space": space, "searcher": searcher, "trials": 20, "seed": 0}, curve
    ).run()
    assert all(type(each["k"]) is int and each["k"] >= 1 and each["x"] > 0 for each in received)
    assert min(abs(each["x"] - 3) + abs(each["k"] - 2) for each in received) < 1.5
