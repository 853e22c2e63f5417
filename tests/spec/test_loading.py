import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hpod.model.errors import HpodWarning, InputError
from hpod.model.progress import Objective
from hpod.model.resources import Resources
from hpod.spec.differences import differences
from hpod.spec.loading import KEYS, json_schema, load_file, load_mapping
from hpod.spec.sections import Checkpointing, Confirm, Plugin
from hpod.spec.settings import Settings
from hpod.spec.values import identity

EVERYTHING = """
    name: 2024.10
    score: {mean_of_last: 3}
    trials: 1e2
    time_budget: 2h
    step_budget: 900
    target: 0
    max_steps: 27
    min_steps: 3
    stop: {test: {1/2: 20}, top-1: 0.9}
    timeout: 90
    searcher: {name: tpe, startup: 5}
    scheduler: none
    callbacks: [log:Printer, {name: tell, to: me}]
    seed: 0
    config: {opt.decay: 0, limit: 8, weights: {0: 1.5}}
    space:
      opt: {name: [adam, sgd]}
      opt.momentum: {prior: uniform(0, 1), when: opt.name == "sgd"}
      width: uniform(1, 9, discrete=True)
    initial: [{opt: {name: sgd, momentum: 0}}, {width: 2.0}]
    warm_start: earlier
    constraints: [latency < width, width <= limit, opt.momentum < 0.9]
    repeats: 2
    confirm: {top: 2}
    max_concurrent: 4
    priority: -1
    pool: big
    retries: 0
    resources: {gpus: 2, gpu_memory: 6GiB, cpus: 1.5, distributed: 4}
    isolation: reuse
    checkpoint: {every: 0, to: s3://bucket/x}
    link: []
    env: {VERSION: 3.10, TOKEN: "${TOKEN}"}
"""


def test_every_key_is_read(load):
    settings = load(EVERYTHING)
    assert (settings.name, settings.trials, settings.time_budget_s) == ("2024.10", 100, 7200)
    assert settings.stop.text == "test/1/2 >= 20 or `top-1` >= 0.9"
    assert settings.searcher == Plugin("tpe", {"startup": 5})
    assert settings.callbacks == (Plugin("log:Printer"), Plugin("tell", {"to": "me"}))
    assert settings.config == {"opt": {"decay": 0}, "limit": 8, "weights": {0: 1.5}}
    assert identity(list(settings.initial)) == identity(
        [{"opt.name": "sgd", "opt.momentum": 0.0}, {"width": 2}]
    )
    assert [each.text for each in settings.metric_constraints] == ["latency < width"]
    assert settings.confirm == Confirm(2, 5)
    assert settings.resources == Resources(2, 6 * 1024**3, 1.5, True, 4)
    assert settings.checkpoint == Checkpointing(0, 3, "s3://bucket/x")
    assert (settings.link, settings.env) == ((), {"VERSION": "3.10", "TOKEN": "${TOKEN}"})


@pytest.mark.parametrize("text", [EVERYTHING, "", "maximize: [a, b]\ntrials: -1"], ids=range(3))
def test_the_stored_form_reads_back(load, text):
    settings = load(text)
    stored = settings.to_dict()
    assert set(stored) <= set(KEYS)
    assert Settings.from_dict(stored) == load_mapping(stored) == settings
    assert identity(load_mapping(stored).to_dict()) == identity(stored)


def test_spelling_does_not_change_the_stored_form(load):
    one = load("timeout: 1m\nspace: {a.b: 'loguniform(1e-3,1.0)', c: [x]}\nconfig: {d.e: 1}")
    other = load("config: {d: {e: 1}}\nspace: {c: choices([x]), a: {b: loguniform(0.001, 1)}}\ntimeout: 60")
    assert one.to_dict() == other.to_dict()
    assert differences(one, other) == []


def test_differences(load):
    old = load("space: {lr: loguniform(1e-3, 0.1)}\nconfig: {a: 1}\nseed: 1")
    new = load("space: {lr: loguniform(1e-4, 0.1)}\nconfig: {a: true}\nsearcher: {name: auto, n: 2}")
    assert sorted(map(str, differences(old, new))) == [
        "config.a: 1 -> true",
        "searcher.n: (not set) -> 2",
        "seed: 1 -> (not set)",
        "space.lr: loguniform(0.001, 0.1) -> loguniform(0.0001, 0.1)",
    ]


@pytest.mark.parametrize(
    ("text", "trials"),
    [
        ("space: {a: [1, 2]}", 20),
        ("space: {a: [1, 2], b: [1, 2, 3]}\nsearcher: grid", 6),
        ("space: {a: grid([1, 2]), b: uniform(0, 1)}\ntime_budget: 5m", 2),
        ("time_budget: 5m", None),
        ("target: 0", None),
    ],
)
def test_default_number_of_trials(load, text, trials):
    assert load(text).trials == trials
    assert "trials" not in load(text).to_dict()


def test_several_objectives_score_their_last_values(load):
    settings = load("maximize: speed")
    assert settings.objectives == (Objective("loss"), Objective("speed", maximize=True))
    assert settings.scoring.mean_of_last == 1


def test_a_constraint_on_an_inactive_parameter_is_not_broken(load):
    settings = load(EVERYTHING)
    assert settings.allows({"opt.name": "adam", "width": 8})
    assert not settings.allows({"opt.name": "adam", "width": 9})
    assert not settings.allows({"opt.name": "sgd", "opt.momentum": 0.95, "width": 1})


def test_a_misspelt_parameter_in_a_constraint_is_pointed_out(load):
    with pytest.warns(HpodWarning, match="Did you mean width"):
        load("space: {width: [1]}\nconstraints: [widht < 3]")


def test_the_default_name(tmp_path):
    folder = tmp_path / "mon modèle"
    folder.mkdir()
    for name in ("experiment.yaml", "wide.yaml"):
        (folder / name).write_text("command: x\nminimize: loss")
    assert [load_file(path).name for path in sorted(folder.iterdir())] == ["mon modèle", "wide"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_step: 3", "3: max_step: unknown key. Did you mean max_steps?"),
        ("num_samples: 3", "3: num_samples: unknown key. Use trials."),
        ("resources:\n  gpu: 1", "4: resources.gpu: unknown key. Did you mean gpus?"),
        ("confirm:\n  seed: 1", "4: confirm.seed: unknown key. Did you mean seeds?"),
        ("confirm: {top: 0}", "3: confirm.top: expected a whole number"),
        ("searcher: {n: 1}", "3: searcher.name: is missing"),
        ("trials: 0", "3: trials: expected a whole number"),
        ("trials: true", "3: trials: expected a whole number"),
        ("seed: '1'", '3: seed: expected a whole number of 0 or more, got "1". Write a number without'),
        ("timeout: soon", "3: timeout: 'soon' is not a duration"),
        ("timeout: 0", "3: timeout: must be above 0"),
        ("space:\n  opt:\n    lr: loguniform(0, 0.1)", "5: space.opt.lr: loguniform needs bounds above 0"),
        ("space:\n  a:\n    prior: [1]\n    when: b = 1", "6: space.a.when: expected an operator"),
        ("command: x", "3: command: run is given too"),
        ("maximize: a\ntarget: 1", "4: target: needs a single objective"),
        ("maximize: a\nscore: best", "4: score: best would"),
        ("maximize: loss", "3: maximize: loss is an objective twice"),
        ("stop: {loss: 0.1}", "3: stop.loss: a threshold is reached at >=, but loss is minimised"),
        ("stop: {a: high}", "3: stop.a: expected a number"),
        ("max_steps: 3\nmin_steps: 4", "4: min_steps: 4 is above max_steps"),
        ("searcher: grid\nspace: {a: uniform(0, 1)}", "3: searcher: a grid needs finitely many values"),
        ("searcher: grid\nspace: {a: uniform(0, 1e12, discrete=True)}", "4: space: the grid has more"),
        ("space: {a: [1]}\ninitial:\n- a: 1\n- a: true", "6: initial[1].a: true is not in choices([1])"),
        ("space: {a: [1]}\ninitial: [{b: 1}]", "4: initial[0].b: is not a parameter"),
        ("space: {a: [1, 2]}\ninitial: [{a: 1}]\nconstraints: a > 1", "4: initial[0]: breaks"),
        ("space: {a: [1]}\nconstraints: [a/2 < 1]", "4: constraints: a/2 is read as one name"),
        ("space: {a: [x]}\nconstraints: [a != x]", "4: constraints: x is read as a name"),
        ("config: {opt: sgd}\nspace: {opt.lr: [1]}", "3: config.opt: would be replaced"),
        ("metrics: {a: 'a={float}'}", "3: metrics: reads the output of a command"),
        ("resources: {gpus: 1.5}", "3: resources.gpus: is a fraction below 1"),
        ("resources: {gpu_memory: 6}", "3: resources.gpu_memory: '6' is not a size"),
        ("name: ../up", '3: name: "../up" cannot be a folder\'s name'),
        ("link: [data, ../data]", "3: link[1]: ../data is not a relative path"),
        ("code: nowhere", "3: code: nowhere is not a folder"),
    ],
    ids=lambda value: value[:24],
)
def test_errors_give_file_line_and_key(refusal, text, message):
    assert refusal(text).startswith(f"e.yaml:{message}")


def test_code_and_objective_are_needed(refusal):
    assert "Did you mean train.py?" in refusal(head="run: trian.py:f\nminimize: loss")
    assert "Try train.py:FUNCTION" in refusal(head="run: train.py\nminimize: loss")
    assert "nothing to run" in refusal(head="minimize: loss")
    assert "no objective" in refusal(head="run: train.py:train")


def test_set_changes_one_setting_however_it_was_spelt(load):
    sets = ["trials=5", "space.opt.name=[sgd]", "space.opt.momentum=uniform(0, 0.5)", "config.opt.eps=1e-8"]
    sets += ["config.limit=9", "scheduler.factor=2", "resources.gpus=1", "env.A=1.10", "timeout=null"]
    assert sorted(map(str, differences(load(EVERYTHING), load(EVERYTHING, *sets)))) == [
        "config.limit: 8 -> 9",
        "config.opt.eps: (not set) -> 1e-08",
        "env.A: (not set) -> 1.10",
        "resources.gpus: 2 -> 1",
        "scheduler.factor: (not set) -> 2",
        "space.opt.momentum: uniform(0, 1) -> uniform(0, 0.5)",
        'space.opt.name: choices(["adam", "sgd"]) -> choices(["sgd"])',
        "timeout: 90.0 -> (not set)",
        "trials: 100 -> 5",
    ]
    assert load("space: {a: [1], b: {prior: [1], when: a > 0}}", "space.b=null").space.names == ("a",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("trials", "--set trials: expected KEY=VALUE"),
        ("trails=3", "--set trails: unknown key. Did you mean trials?"),
        ("space.lr=uniform(1)", "--set space.lr: uniform takes"),
        ("config.a=[1", "--set config.a: not valid YAML"),
        ("config.lr=3", "--set config.lr: lr is searched"),
        ("run.a=3", "--set run.a: run is not a mapping"),
    ],
)
def test_a_bad_set_is_its_own_place(refusal, change, message):
    assert refusal("space: {lr: [1, 2]}", change).startswith(message)


def test_keywords_replace_keys(load, refusal):
    assert load("trials: 3", trials=4).trials == 4
    assert refusal("trials: 3", trials="x").startswith("trials: expected")


def test_python_sequences_are_lists_of_choices():
    space = {"a": range(2), "b": np.array([0.5]), "c": (np.bool_(True), np.float64(2), Path("p"))}
    settings = load_mapping(
        {"minimize": "x", "trials": np.int64(3), "space": lambda: space}, needs_code=False
    )
    assert (settings.name, settings.trials) == ("experiment", 3)
    values = [each.prior.values for each in settings.space.parameters]
    assert identity(values) == identity([(0, 1), (0.5,), (True, 2.0, Path("p"))])


@pytest.mark.parametrize(
    ("value", "message"), [([print], r"^space.a\[0\]: .* cannot be stored"), (range(10**12), "more than")]
)
def test_python_values_that_cannot_be_stored(value, message):
    with pytest.raises(InputError, match=message):
        load_mapping({"minimize": "x", "space": {"a": value}}, needs_code=False)


def test_a_space_function_is_called_once_and_leaves_no_trace(load, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "sizes.py").write_text("WIDTHS = (1, 2)")
    (tmp_path / "build.py").write_text(
        "from parts.sizes import WIDTHS\n"
        "def space():\n"
        "    with open('calls', 'a') as file: file.write('x')\n"
        "    return {'width': WIDTHS}\n"
    )
    path = list(sys.path)
    settings = load("space: build.py:space", "space.a=[1]", "space.b=[2]")
    assert settings.space.to_dict() == {"width": "choices([1, 2])", "a": "choices([1])", "b": "choices([2])"}
    assert (tmp_path / "calls").read_text() == "x"
    assert sys.path == path
    assert not {"build", "parts", "parts.sizes"} & sys.modules.keys()
    assert not list(tmp_path.rglob("*.pyc"))


def test_a_failing_space_function_shows_only_its_own_frames(refusal, tmp_path):
    (tmp_path / "build.py").write_text("def space():\n    return 1 / 0\n")
    error = refusal("space: build:space")
    assert error.startswith("e.yaml:3: space: build:space failed")
    assert error.count("File ") == 1
    assert "line 2, in space" in error
    assert "Did you mean space?" in refusal("space: build.py:spaces")


def test_the_json_schema_describes_every_key():
    schema = json.loads(json.dumps(json_schema()))
    assert schema["additionalProperties"] is False
    assert all(schema["properties"][key]["description"] for key in KEYS)


def test_reading_stored_settings_imports_nothing_heavy():
    code = "import sys, hpod.spec.settings; print({'pydantic', 'ruamel', 'numpy'} & set(sys.modules))"
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).strip() == "set()"


def test_the_manuals_examples_load(load):
    docs = Path(__file__).parents[2] / "docs"
    pages = [(docs / name).read_text(encoding="utf-8") for name in ("experiment-file.md", "programs.md")]
    examples = [page.split("```yaml\n")[1].partition("```")[0] for page in pages]
    assert [load(example, head="").space.names != () for example in examples] == [True, True]
