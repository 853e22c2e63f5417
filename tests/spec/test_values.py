"""Any choice or constant arrives as it was given, or is refused at submit."""

import collections
import datetime
import enum
import json
import math
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpod.model import codec
from hpod.model.errors import HpodWarning, InputError
from hpod.model.experiment import EarlierTrial
from hpod.model.kinds import as_json
from hpod.model.names import build_config
from hpod.model.progress import Scoring
from hpod.model.states import ExperimentState
from hpod.model.trial import Trial
from hpod.results import formats, layout
from hpod.results.source import Overview, RevisionSummary
from hpod.runtime.job import Job
from hpod.search.history import fitting
from hpod.spec.differences import differences
from hpod.spec.loading import load_mapping
from hpod.spec.settings import Settings
from hpod.spec.values import identity
from hpod.testing.simulator import Simulation


class Colour(enum.Enum):
    RED = 1


class Level(enum.IntEnum):
    HIGH = 2


Pair = collections.namedtuple("Pair", "low high")
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**80), 2**80)
    | st.floats()
    | st.text(st.characters(exclude_categories=()), max_size=6)
    | st.sampled_from(["tuple([1])", "(1, 2)", "1e-3", "true", Path("a b/c"), PurePosixPath("/d")])
    | st.sampled_from([range(1, 9, 2), datetime.timedelta(1, 2, 3)])
)
KEYS = st.recursive(SCALARS, lambda inner: st.tuples(inner, inner), max_leaves=3)
UNSTORABLE = [{1}, frozenset(), b"x", Colour.RED, np.zeros(2), Pair(1, 2), int, print, 1j, 10**400, object()]


def nested(leaves):
    def containers(inner):
        lists = st.lists(inner, max_size=3)
        return lists | lists.map(tuple) | st.dictionaries(KEYS, inner, max_size=3)

    return st.recursive(leaves, containers, max_leaves=6)


def load(**keys):
    return load_mapping({"minimize": "loss", **keys}, needs_code=False)


def travelled(record):
    return codec.decode(type(record), codec.pack(record))


def stored(loaded):
    return Settings.from_dict(travelled(RevisionSummary(loaded.to_dict(), "")).settings)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(nested(SCALARS))
def test_any_value_reaches_the_trial_and_the_export(value):
    kept = stored(load(space={"x": [value, "another one"]}, config={"c": [value]}, initial=[{"x": value}]))
    expected = identity({"c": [value], "x": value})
    assert identity(kept.initial[0]["x"]) == identity(value)

    trial = travelled(Trial(0, 0, kept.space.point(0), 0))
    job = travelled(Job(Scoring(()), config=build_config(kept.config, trial.params)))
    assert identity(job.config) == expected

    overview = Overview("id", "name", ExperimentState.RUNNING, "", 0, (RevisionSummary(kept.to_dict(), ""),))
    exported = layout.decode_overview(json.loads(layout.encode_overview(overview, False)))
    params = layout.decode_trial(layout.encode(trial)).params
    assert identity(build_config(exported.settings.config, params)) == expected
    assert differences(exported.settings, kept) == []
    json.dumps([formats.strict(job.config), formats.cell(value)])

    earlier = travelled(EarlierTrial(params, {}))
    assert identity(fitting(kept.space, earlier.params)) == identity({"x": value})


@settings(derandomize=True, database=None, deadline=None)
@given(nested(SCALARS), st.sampled_from(UNSTORABLE), st.sampled_from(["space", "initial"]))
def test_what_cannot_arrive_is_refused(value, other, section):
    with pytest.raises(InputError, match=rf"^{section}\.x\[0\]\[1\]\.2: "):
        load(**{section: {"x": [(value, {2: other})]}})


@pytest.mark.parametrize(
    ("given", "kept"), [(np.ones(2), [1, 1]), (Pair(1, 2), [1, 2]), (Colour.RED, Colour.RED.value)]
)
def test_a_constant_with_a_plain_form_arrives_in_that_with_a_warning(given, kept):
    with pytest.warns(HpodWarning, match="config.x: trials get a"):
        assert load(config={"x": given}).config == {"x": kept}


def test_any_other_constant_is_refused():
    with pytest.raises(InputError, match=r"^config\.x: a set"):
        load(config={"x": {1}})


CHOICES = [(1, 2), [1, 2], ((1,), ()), {0: 1, 1: 5}, {(0, 1): 2}, Path("p"), "p", range(2), math.nan, 1, True]


@pytest.mark.parametrize("searcher", ["random", "grid", "qmc", "tpe", "gp", "nsga2", "auto"])
@pytest.mark.parametrize("choices", [CHOICES, [math.nan, 0.5, 2]])
def test_every_searcher_passes_choices_on(searcher, choices):
    received = []

    def curve(config):
        received.append(identity(config["x"]))
        return [config["y"]], 1.0

    space = {"x": choices, "y": [1, 2, 3]}
    keys = {"minimize": "loss", "space": space, "searcher": searcher, "trials": 3 * len(choices), "seed": 0}
    simulation = Simulation(keys | {"initial": [{"x": choices[0]}]}, curve)
    simulation.run(until=4)
    simulation.restart()
    simulation.run()
    assert received[0] == identity(choices[0])
    assert collections.Counter(received) == {identity(each): 3 for each in choices}


def test_scalars_of_numpy_become_the_equal_number():
    loaded = load(space={"x": [np.float32(0.5), np.int64(3), np.bool_(True), np.str_("a"), np.array(2.0)]})
    assert identity(loaded.space["x"].prior.values) == identity((0.5, 3, True, "a", 2.0))


def test_an_enum_that_equals_its_value_passes_with_a_warning():
    with pytest.warns(HpodWarning, match=r"Level\(value\)"):
        assert identity(load(config={"x": Level.HIGH}).config) == identity({"x": 2})


def test_a_file_writes_tuples_paths_and_keys(load):
    loaded = load(
        """
        config: {betas: tuple([0.9, 0.99]), weights: {0.5: 1, true: 2}}
        space:
          x: [tuple([1, 2]), Path("a"), {2: 1, false: 1.5}]
          y: choices([(1, 2), tuple([3])])
        """
    )
    assert identity(loaded.config) == identity({"betas": (0.9, 0.99), "weights": {0.5: 1, True: 2}})
    assert identity(loaded.space["x"].prior.values) == identity(((1, 2), Path("a"), {2: 1, False: 1.5}))
    assert identity(loaded.space["y"].prior.values) == identity(([1, 2], (3,)))


def test_what_an_earlier_release_stored_as_lists_is_the_same_experiment():
    keys = {"config": {"betas": (0.9, 0.99), "data": Path("d")}, "space": {"x": [(1, 2), (3,)]}}
    new = load(**keys)
    as_lists = load(**as_json(keys))
    earlier = Settings.from_dict({key: each for key, each in as_lists.to_dict().items() if key != "grace"})
    assert differences(earlier, new) == []
    assert len(differences(stored(as_lists), new)) == 3
    assert fitting(new.space, {"x": [1, 2]}) == {"x": (1, 2)}
