import pytest

from hpod.model.errors import InputError
from hpod.model.names import build_config
from hpod.model.progress import Objective
from hpod.spec.command import build_command
from hpod.spec.loading import load_file
from hpod.spec.wandb import convert_sweep

HEAD = "program: fit.py\nmetric: {name: loss}\n"


@pytest.fixture
def convert(tmp_path):
    def convert(text, method="random", head=HEAD):
        (tmp_path / "sweep.yaml").write_text(f"{head}method: {method}\n{text}")
        output = convert_sweep(tmp_path / "sweep.yaml")
        (tmp_path / "out.yaml").write_text(output)
        comments = " ".join(
            line.lstrip(" #") for line in output.splitlines() if line.lstrip().startswith("#")
        )
        return load_file(tmp_path / "out.yaml"), comments

    return convert


@pytest.mark.parametrize(
    ("written", "prior", "note"),
    [
        ("min: 0, max: 1", "uniform(0, 1, discrete=True)", "Whole numbers"),
        ("min: '1', max: '8'", "uniform(1, 8, discrete=True)", "Whole numbers"),
        ("values: [(1,2)]", 'choices(["(1", "2)"])', "EDIT: YAML has cut tuples"),
        ("min: 0, max: 1.0", "uniform(0, 1)", ""),
        ("distribution: uniform, min: 0, max: 1, q: 2", "uniform(0, 1)", "Not used: q: 2"),
        ("distribution: log_uniform_values, min: 1e-4, max: '1e-1'", "loguniform(0.0001, 0.1)", ""),
        ("distribution: log_uniform, min: -1, max: 0", "loguniform(0.367879, 1)", "exponents"),
        ("distribution: inv_log_uniform, min: 0, max: 1", "loguniform(0.367879, 1)", "exponents"),
        (
            "distribution: q_uniform, min: 10, max: 30, q: 8.0",
            "uniform(8, 32, discrete=True, step=8)",
            "rounded",
        ),
        ("distribution: q_uniform, min: 0, max: 0.3, q: 0.1", "uniform(0, 0.3, step=0.1)", ""),
        (
            "distribution: q_log_uniform_values, min: 1, max: 64, q: 8",
            "loguniform(8, 64, discrete=True, step=8)",
            "down to 0",
        ),
        ("distribution: normal, mu: 2", "normal(2, 1)", ""),
        ("distribution: q_normal, sigma: 2", "uniform(-4, 4, discrete=True)", "no q_normal"),
        ("distribution: log_normal, sigma: 0.5", "loguniform(0.367879, 2.71828)", "no log_normal"),
        ("distribution: beta", "uniform(0, 1)", ""),
        ("distribution: beta, a: 12, b: 12", "uniform(0.3, 0.7)", "no beta"),
        ("values: [yes, off, None, 010, '1', [1]]", 'choices([true, false, "None", 8, "1", [1]])', ""),
        ("values: [a, b, a]", 'choices(["a", "b"], weights=[2, 1])', "repeated"),
        (
            "values: [1, 2, 3], probabilities: [0.2, 0.8, 0]",
            "choices([1, 2], weights=[0.2, 0.8])",
            "left out",
        ),
    ],
)
def test_distributions(convert, written, prior, note):
    settings, comments = convert(f"parameters:\n  x: {{{written}}}")
    assert settings.space["x"].prior.text == prior
    assert note in comments


def test_a_grid_leaves_out_the_end_of_a_stepped_range(convert):
    parameters = "parameters: {a: {distribution: q_uniform, min: 1, max: 5, q: 2}, b: {min: 0, max: 1}}"
    settings, _ = convert(parameters, "grid")
    assert [tuple(point.values()) for point in settings.space.points()] == [(1, 0), (1, 1), (3, 0), (3, 1)]
    assert (settings.trials, settings.scheduler.name) == (4, "none")


def test_top_level_keys_are_converted_or_listed(convert):
    settings, comments = convert(
        "name: a/b\nproject: birds\nrun_cap: 7\n"
        "metric: {name: val/acc, goal: maximize, target: 0.9, impute: best}\n"
        "early_terminate: {type: hyperband, max_iter: 27, s: 2, strict: true}\n"
        "parameters: {a: {values: [1]}}",
        "bayes",
        head="",
    )
    assert (settings.name, settings.trials, settings.target, settings.searcher.name) == ("a-b", 7, 0.9, "gp")
    assert settings.objectives == (Objective("val/acc", maximize=True),)
    assert (settings.scheduler.name, settings.min_steps, settings.max_steps) == ("asha", 3, None)
    for kept in ("project: birds", "metric.impute: best", "strict: true", "names no program"):
        assert kept in comments


PARAMETERS = "parameters: {on: {value: yes}, net: {parameters: {n: {values: [2]}}}, prior: {value: a b}}"


@pytest.mark.parametrize(
    ("macro", "arguments"),
    [
        ("${args}", ["--on=True", "--net={'n': 2}", "--prior=a b"]),
        ("${args_no_boolean_flags}", ["--net={'n': 2}", "--prior=a b", "--on"]),
        ("${args_no_hyphens}", ["on=True", "net={'n': 2}", "prior=a b"]),
        ("${args_no_equals}", ["--on", "True", "--net", "{'n': 2}", "--prior", "a b"]),
        ("${args_override_hydra}", ["++on=True", "++net={'n': 2}", "++prior=a b"]),
        ("${args_json_file}", ["c.json"]),
        ("--p=${prior}", ["--p=a b"]),
        ("${envvar:HOME}/x y", ["${envvar:HOME}/x y"]),
        ("${other}", []),
    ],
)
def test_command_macros(convert, macro, arguments):
    settings, _ = convert(
        f"command: ['${{env}}', '${{interpreter}}', '${{program}}', '{macro}']\n{PARAMETERS}"
    )
    config = build_config(settings.config, settings.space.point(0))
    assert build_command(settings.command, config, {"config_file": "c.json"}) == [
        "python",
        "fit.py",
        *arguments,
    ]


@pytest.mark.parametrize(
    ("macro", "parameters", "arguments"),
    [
        ("args", "{mix: {values: [true, false]}, cap: {values: [null, 2.0]}}", ["--mix=True", "--cap=None"]),
        ("args", "{sizes: {values: [[a, 2]]}, lr: {value: 1e-5}}", ["--sizes=['a', 2]", "--lr=1e-05"]),
        ("args_no_boolean_flags", "{mix: {value: false}, cap: {value: null}}", ["--cap=None"]),
        ("args_no_hyphens", "{a.b: {values: ['[8,8]']}, c: {values: ['null']}}", ["a.b=[8,8]", "c=null"]),
        ("args_no_equals", "{sizes: {value: [1, 2]}}", ["--sizes", "[1, 2]"]),
    ],
)
def test_the_program_gets_what_the_agent_gave_it(convert, macro, parameters, arguments):
    settings, _ = convert(f"command: [fit, '${{{macro}}}']\nparameters: {parameters}")
    config = build_config(settings.config, settings.space.point(0))
    assert build_command(settings.command, config, {}) == ["fit", *arguments]


def test_a_name_may_also_be_a_prefix(convert):
    settings, comments = convert("parameters: {m: {value: big}, m.n: {values: [1]}}", head="")
    config = build_config(settings.config, settings.space.point(0))
    assert build_command(settings.command, config, {})[2:] == ["--m=big", "--m.n=1"]
    assert "names no metric" in comments
    assert settings.trials is None


@pytest.mark.parametrize(
    ("text", "method", "message"),
    [
        ("parameters:\n  a: {min: 2, max: 1}", "random", "sweep.yaml:5: parameters.a: min must be below"),
        ("parameters:\n  a: {distribution: unifrom}", "random", "Did you mean uniform"),
        ("parameters:\n  a: {distribution: log_uniform, min: 1, max: 1024}", "random", "exponents"),
        ("parameters:\n  a: {min: 0.0, max: 1.0}", "grid", "continuous"),
        ("parameters: {}", "best", "sweep.yaml:3: method"),
        ("goal: maximize\nparameters: {}", "grid", "sweep.yaml:4: goal: .*Indent it under metric"),
        ("parameters:\n  a: {values: [0,1, 0,01]}", "grid", "sweep.yaml:5: .*Write 0.01"),
        ("space: {}", "grid", "not a W&B sweep"),
    ],
)
def test_broken_sweeps_are_named(convert, text, method, message):
    with pytest.raises(InputError, match=message):
        convert(text, method)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("command", ["", "command: ['${interpreter}', '${program}']\n"])
def test_an_ordinary_sweep_is_listened_to_and_needs_no_edit(convert, command):
    settings, comments = convert(command + "parameters: {lr: {min: 0.1, max: 0.5}}")
    assert settings.listen == "wandb"
    assert "EDIT" not in comments
