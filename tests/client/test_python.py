"""`hpod.run`, `hpod.connect` and `hpod.load`, from real scripts."""

import json
import threading

import pytest

import hpod
from hpod.client.project import prepare
from hpod.model.experiment import Code, Revision
from hpod.model.messages import Blob
from hpod.worker.local_revision import LocalRevision
from tests.job import Job


def test_importing_hpod_loads_nothing_heavy(own):
    script = "import sys, hpod; hpod.report; print(*sys.modules)"
    assert not {"torch", "pymongo", "numpy", "pydantic", "click"} & set(
        own.python("-c", script).stdout.split()
    )


def test_every_public_name_resolves():
    assert all(getattr(hpod, name) for name in hpod.__all__)
    with pytest.raises(AttributeError, match="rnu"):
        _ = hpod.rnu


def test_what_cannot_be_pickled_is_explained(project):
    lock = threading.Lock()
    with pytest.raises(hpod.InputError, match=r"run: function, or something that it uses, cannot be pickled"):
        prepare(lambda config: lock, keywords={"minimize": "loss", "code": project.folder})


def test_a_misspelt_keyword_is_explained(project):
    with pytest.raises(hpod.InputError, match="Did you mean trials"):
        prepare(project.file, keywords={"trails": 3})


@pytest.mark.slow
def test_a_scripts_function_and_plug_ins_travel_with_what_they_capture(box):
    box.write("helper.py", "def square(x): return x * x")
    box.write(
        "tune.py",
        f"""
        import json, hpod, helper

        OFFSET = 100

        class Count(hpod.Searcher):
            def __init__(self, start):
                self.start = start

            def suggest(self, number, trials):
                return {{"x": self.start + number}}

        def train(config, trial):
            (trial.checkpoint_dir / "x.txt").write_text(str(config["x"]))
            return OFFSET + helper.square(config["x"])

        keys = dict(space={{"x": "uniform(0, 50, discrete=True)"}}, minimize="loss", trials=2, cpu=True)
        hpod.register_hpo("count", Count)
        named = hpod.run(train, name="{box.id}", searcher=Count(3), **keys)
        train.__name__ = "f{box.id}"
        unnamed = hpod.run(train, searcher={{"name": "count", "start": 7}}, quiet=True, **keys)
        print(json.dumps({{
            "scores": [each.score for each in named.trials + unnamed.trials],
            "saved": [path.read_text() for path in named.best.checkpoint().rglob("x.txt")],
            "names": [named.name, unnamed.name, hpod.load(named.name).best.config],
        }}))
        """,
    )
    first = box.python(box.project / "tune.py", cwd=box.folder)
    assert json.loads(first.stdout) == {
        "scores": [109, 116, 149, 164],
        "saved": ["3"],
        "names": [box.id, f"f{box.id}", {"x": 3}],
    }
    assert "pickled" in first.stderr
    assert f"f{box.id}." not in first.stderr

    again = box.python(box.project / "tune.py", cwd=box.folder)
    assert f"Continuing {box.id}" in again.stderr
    assert json.loads(again.stdout)["names"][:2] == [box.id, f"f{box.id}-2"]


@pytest.mark.slow
def test_a_file_runs_with_its_keys_and_the_workers_options_as_keywords(box):
    job = Job(box, "def train(c): note(); return {'loss': c['x'], 'gain': abs(c['x'] - 2)}", trials=None)
    keys = "workers=2, cpu=True, maximize='gain', space={'x': [1, 2, 4]}"
    script = f"import hpod; print([each.config for each in hpod.run({job.file!r}, {keys}).pareto])"
    assert box.python("-c", script).stdout == "[{'x': 1}, {'x': 4}]\n"


def test_a_worker_of_another_python_refuses_a_pickled_function(project):
    found = prepare(lambda config: 1, keywords={"minimize": "loss", "code": project.folder})
    code = Code(Blob("none", 0, ""), "digest", str(project.folder), python="3.4")
    assert (
        "pickled by Python 3.4"
        in LocalRevision(Revision(0, found.settings.to_dict(), 0, code), {}).why_unfit()
    )


@pytest.mark.slow
def test_a_failed_experiment_raises_with_its_cause(box):
    script = f"""
import hpod
try:
    hpod.run(lambda _: 1 / 0, name="{box.id}", minimize="loss", trials=1, retries=0, cpu=True, debug=True)
except hpod.HpodError as error:
    print(error)
"""
    assert "ZeroDivisionError" in box.python("-c", script).stdout


@pytest.mark.slow
def test_a_client_submits_follows_and_controls(box, monkeypatch):
    monkeypatch.setenv("HPOD_HOME", str(box.home))
    monkeypatch.delenv("HPOD_BROKER", raising=False)
    box.write("train.py", "def train(config): return config['x']")
    file = box.write("e.yaml", "{run: 'train.py:train', maximize: y, space: {x: [1, 2, 3]}}")
    with hpod.connect() as client:
        experiment = client.submit(file, name=box.id, pool=box.id)
        with pytest.raises(TimeoutError, match=f"no worker serves the pool {box.id}"):
            experiment.wait(timeout=0)
        experiment.pause()
        assert experiment.status().state == "paused"
        assert client.submit(file, name=box.id, pool=box.id).status().state == "running"

        _, cursor = experiment.changes()
        box.start("worker", "--cpu", "--pool", box.id)
        assert experiment.wait().best.score == experiment.best().score == 3
        changed, cursor = experiment.changes(cursor)
        assert [each.state for each in changed] == ["completed"] * 3
        assert experiment.changes(cursor)[0] == []
        assert len(experiment.trials("completed")) == 3
        assert box.id in [each.pool for each in client.fleet()]
        assert box.id in [each.name for each in client.experiments()]
