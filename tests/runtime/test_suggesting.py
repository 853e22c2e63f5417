"""`trial.suggest_*` and Optuna objectives in experiment files, on real workers."""

import pytest

pytestmark = pytest.mark.slow


def run(box, source, keys, **options):
    box.write("train.py", source)
    box.write("experiment.yaml", f"name: {box.id}\n{keys}")
    done = box.hpod("run", "experiment.yaml", "--cpu", "--workers", 2, **options)
    return done.stderr, sorted(box.json("trials", box.id), key=lambda each: each["number"])


def test_a_function_asks_and_a_retry_and_a_repeat_get_the_same(box):
    code = """
        def train(config, trial):
            assert config == {"scale": 2}
            size = trial.suggest_categorical("size", [(1, 2), (3, 4)])
            print(x := trial.suggest_float("x", 0, 1), size)
            if trial.attempt == 1 and trial.number == 2:
                raise RuntimeError
            return x * trial.suggest_int("scale", 5, 9)
        """
    keys = "run: train.py:train\nminimize: loss\ntrials: 4\nrepeats: 2\nconfig: {scale: 2}\n"
    said, trials = run(box, code, keys + "initial: [{x: 0.5}]\nconfirm: {top: 1, seeds: 2}")
    assert "warning" not in said
    assert [each["state"] for each in trials] == ["completed"] * 10
    assert trials[0]["params"]["x"] == 0.5
    assert all(each["score"] == 2 * each["params"]["x"] for each in trials)
    assert len({each["params"]["x"] for each in trials}) == 4
    assert all(trials[n]["params"] == trials[n + 1]["params"] for n in range(0, 10, 2))
    printed = [line for line in box.hpod("logs", box.id, 2).stdout.splitlines() if line.startswith("0.")]
    assert len(printed) == 2 and printed[0] == printed[1]
    assert box.json("status", box.id)["budget"] == 10
    box.hpod("export", box.id, "out")
    box.python("-c", "import hpod; assert type(hpod.load('./out').best.params['size']) is tuple")


def test_a_program_asks_beside_its_declared_space_and_hears_of_a_misspelling(box):
    code = """
        import hpod, sys
        hpod.report(loss=hpod.current_trial().suggest_float("rate", 0, 1) + int(sys.argv[1]))
        """
    keys = "command: python train.py {n}\nminimize: loss\ntrials: 4\nspace: {n: [1, 2]}"
    _, trials = run(box, code, keys)
    assert [each["score"] for each in trials] == [sum(each["params"].values()) for each in trials]
    assert len(trials) == 4
    box.write("other.yaml", "command: python train.py 1\nminimize: loss\ntrials: 1\ninitial: {rat: 1}")
    assert (
        "value for rat, but never asked for that. Did you mean rate" in box.hpod("run", "other.yaml").stderr
    )


def test_a_file_names_an_optuna_objective_whose_score_is_what_it_returns(box):
    code = """
        import optuna

        def objective(trial):
            assert isinstance(trial, optuna.Trial)
            x = trial.suggest_float("x", 0, 1)
            trial.set_user_attr("number", trial.number)
            for step in range(16):
                trial.report(100 + x, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return x
        """
    said, trials = run(box, code, "run: train.py:objective\nmaximize: value\ntrials: 25\nscheduler: learned")
    assert "warning" not in said
    completed = [each for each in trials if each["state"] == "completed"]
    assert {each["state"] for each in trials} == {"completed", "stopped"}
    assert all(each["score"] == each["params"]["x"] for each in completed)
    assert all(each["last"]["user_attrs"]["number"] == each["number"] for each in completed)
    assert box.json("best", box.id)["score"] == max(each["score"] for each in completed)


def test_the_baseline_is_marked_in_tables(box):
    code = "def objective(trial):\n    return trial.suggest_float('x', 0, 1)"
    _, trials = run(box, code, "run: train.py:objective\nmaximize: value\ntrials: 3\nbaseline: {x: 7}")
    assert [(each["baseline"], each["score"] == 7) for each in trials] == [
        (True, True),
        *[(False, False)] * 2,
    ]
    heading, first, second, _ = box.hpod("trials", box.id).stdout.splitlines()
    assert heading.split()[:3] == ["number", "state", "baseline"]
    assert "true" in first.lower() and "true" not in second.lower()


def test_an_objective_in_a_file_cannot_reach_a_study(box):
    code = "def objective(t):\n    return t.suggest_int('n', 0, 3) + len(t.study.trials)"
    said, _ = run(box, code, "run: train.py:objective\nminimize: value", code=1)
    assert "trial.study.trials" in said


def test_a_function_whose_config_is_called_trial_still_gets_it(box):
    _, trials = run(
        box, "def f(trial):\n    return trial['x']", "run: train.py:f\nminimize: v\nspace: {x: [3]}"
    )
    assert [each["score"] for each in trials] == [3]
