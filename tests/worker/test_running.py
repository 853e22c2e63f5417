"""Broker, driver and workers together, through the command line."""

import re
import shutil
import socket
import sys

import psutil
import pytest

from tests.harness import ROOT, wait_for
from tests.job import Job, outcomes

pytestmark = pytest.mark.slow

QUICK = "def train(config): return config['x']"


def test_the_three_commands_tune_the_digits_example(own):
    shutil.copytree(
        ROOT / "examples", own.project / "examples", ignore=shutil.ignore_patterns("hpod-results")
    )
    own.hpod("broker", "start", timeout=900)
    worker = own.start("worker", "--devices", "0,1,2,3", "--device-sharing")
    own.hpod("submit", "examples/digits/experiment.yaml", "--set", "trials=24", "--set", "seed=1")
    own.hpod("wait", "digits")

    best, status = own.json("best", "digits"), own.json("status", "digits")
    assert best["max"]["val"]["accuracy"] >= 0.95  # the order of results, and so the search, varies
    assert status["trials"]["stopped"] > 0
    assert status["trials"]["stopped"] + status["trials"]["completed"] == 24
    assert all(queue["actioned"] for name, queue in status["queues"].items() if name != "worker_leave")
    wait_for(lambda: own.json("status", "digits")["queues"]["worker_leave"] == {"pending": 0, "actioned": 1})
    assert "CPU" in worker.output or shutil.which("nvidia-smi")
    own.hpod("best", "digits", "--checkpoint", "winner")
    own.python("-c", "import torch; assert '0.weight' in torch.load('winner/model.pt', weights_only=True)")


def test_a_budget_is_exact_and_a_freed_or_late_worker_gets_a_trial(box):
    job = Job(box, "def train(config, trial): note(); gate(); return config['x']", trials=25).submit()
    job.worker(workers=5)
    job.await_notes(5)
    job.worker(workers=3)
    job.await_notes(8)
    assert len(job.notes()) == 8
    assert len(wait_for(lambda: (found := job.status()["workers"])[7:] and found)) == 8
    job.open_gate()
    trials = job.wait()
    assert [(each["number"], outcomes(each)) for each in trials] == [(n, ["completed"]) for n in range(25)]
    assert len({each["pid"] for each in job.notes()}) == 25


def test_one_worker_goes_through_the_rest_while_another_is_busy(box):
    code = "def train(config, trial): trial.number or gate(); note(); return 1"
    job = Job(box, code, trials=6, searcher="auto").submit()
    job.worker(workers=2)
    job.await_notes(5)
    job.open_gate()
    assert len(job.wait()) == 6


def test_code_travels_through_the_broker_as_it_was_submitted(box):
    box.write("lib/__init__.py", "VALUE = 7")
    job = Job(box, "import lib\ndef train(config): return lib.VALUE").submit()
    box.write("lib/__init__.py", "VALUE = 8")
    box.project.rename(box.folder / "moved")
    box.project.mkdir()
    job.worker()
    assert job.wait()[0]["score"] == 7


def test_a_missing_dependency_names_module_interpreter_and_host(box):
    job = Job(box, "import not_installed\ndef train(config): pass", trials=20)
    trials = job.run(code=1)
    for said in (trials[0]["reason"], job.done.stdout + job.done.stderr):
        assert "not_installed" in said and sys.executable in said and socket.gethostname() in said
    assert job.status()["state"] == "failed"
    assert "first 5 trials" in job.status()["reason"]


def test_values_keep_their_types(box):
    code = (
        "def train(config): note(config=config, types=[type(v).__name__ for v in config.values()]); return 1"
    )
    space = {"flag": [True, 1, "true"], "width": "uniform(2, 3, discrete=True)"}
    job = Job(box, code, space=space, trials=50)
    assert len(job.run(workers=2)) == 6
    assert {tuple(each["types"]) for each in job.notes()} == {("bool", "int"), ("int", "int"), ("str", "int")}
    assert repr(box.json("best", job.name)["config"]) in [repr(each["config"]) for each in job.notes()]


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_what_is_not_finite_is_never_best(box, direction):
    code = """
    def train(config, trial):
        if trial.number == 1:
            trial.report(loss=0.5)
        trial.report(loss=[float("nan"), float("inf"), -float("inf"), None][trial.number % 4])
    """
    job = Job(box, code, trials=8, **{"minimize": None, direction: "loss"})
    trials = job.run()
    assert [each["score"] for each in trials] == [None, 0.5, *[None] * 6]
    assert box.json("best", job.name)["number"] == 1
    assert job.status()["state"] == "completed"


def test_failures_of_every_kind_are_explained_and_harm_nothing(box):
    code = """
    def train(config, trial):
        print("last words", file=sys.stderr)
        if trial.number == 2:
            raise ValueError("bad value")
        if trial.number == 7:
            os.abort()
        if trial.number == 12:
            os._exit(0)
        return 1
    """
    job = Job(box, code, trials=15)
    trials = job.run("--devices", "0,1", env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert {each["number"]: outcomes(each) for each in trials if each["state"] != "completed"} == {
        2: ["error"] * 2,
        7: ["crashed"] * 2,
        12: ["crashed"] * 2,
    }
    for number, cause in ((2, 'raise ValueError("bad value")'), (7, "SIGABRT"), (12, "exited with code 0")):
        shown = box.hpod("show", job.name, number).stdout
        assert cause in shown and socket.gethostname() in shown and "last words" in shown
        assert re.search(r"devices? [01]", shown)
    assert box.hpod("logs", job.name, 0).stdout == "last words\n"


def test_what_an_experiment_waits_for_is_named(box):
    job = Job(box, QUICK, resources={"gpus": 2}).submit()
    assert "no worker" in job.done.stdout + job.done.stderr
    assert "no worker" in job.status()["waiting"]
    job.worker("--devices", "0,1", "--workers", 2, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    job.await_reason("needs 2 GPUs")
    job.submit()
    assert "needs 2 GPUs" in job.done.stdout + job.done.stderr
    box.hpod("cancel", job.name)
    assert job.status()["state"] == "cancelled"


def test_a_missing_driver_is_named_and_a_worker_waits_for_its_broker(own):
    job = Job(own, QUICK)
    worker = job.worker()
    wait_for(lambda: "Waiting for the broker" in worker.output)
    own.hpod("broker", "start", "--no-drivers", timeout=900)
    job.submit()
    assert "no driver" in job.done.stdout + job.done.stderr
    assert "no driver" in job.status()["waiting"]
    own.start("driver")
    assert job.wait()[0]["state"] == "completed"


def test_a_seed_fixes_each_trial_whatever_the_number_of_workers(box):
    code = "import random\ndef train(config): return random.random()"
    alone = Job(box, code, name=f"one-{box.id}", trials=12, seed=5).run(workers=1)
    crowd = Job(box, code, name=f"eight-{box.id}", trials=12, seed=5).run(workers=8)
    assert [(each["params"], each["score"]) for each in alone] == [
        (each["params"], each["score"]) for each in crowd
    ]
    assert len({each["score"] for each in alone}) == 12


def test_a_script_may_ask_for_cuda_at_import_and_use_a_data_loader(box):
    code = """
    import torch
    DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    torch.ones(200, 200, device=DEVICE).matmul(torch.ones(200, 200, device=DEVICE))

    def train(config):
        return sum(batch.sum() for batch in torch.utils.data.DataLoader(range(10), 2, num_workers=4))
    """
    assert [each["score"] for each in Job(box, code, trials=2).run()] == [45, 45]


def test_each_attempt_writes_into_a_directory_of_its_own_and_reads_linked_data(box):
    code = """
    def train(config, trial):
        assert Path("outputs/best.pt").read_text() == "mine"
        Path("outputs/best.pt").write_text(str(trial.number))
        note()
        gate()
        assert Path("outputs/best.pt").read_text() == str(trial.number)
        return float(Path("data/value").read_text())
    """
    mine = box.write("outputs/best.pt", "mine")
    box.write("data/value", "3")
    box.write(".gitignore", "data/")
    job = Job(box, code, trials=3).submit()
    job.worker(workers=3)
    job.await_notes(3)
    job.open_gate()
    assert [each["score"] for each in job.wait()] == [3, 3, 3]
    assert mine.read_text() == "mine"


def test_a_worker_that_lacks_a_link_or_a_variable_says_so(box):
    box.write("data/value", "3")
    box.write(".gitignore", "data/")
    code = "def train(config): return int(Path('data/value').read_text() + os.environ['DIGIT'])"
    job = Job(box, code, env={"DIGIT": "${SECRET}"}).submit()
    elsewhere = box.folder / "elsewhere"
    elsewhere.mkdir()
    (box.project / "data").rename(elsewhere / "data")
    job.worker()
    job.await_reason("SECRET")
    job.worker(env={"SECRET": "4"})
    job.await_reason("linked path data")
    job.worker(env={"SECRET": "4"}, cwd=elsewhere)
    assert job.wait()[0]["score"] == 34


def test_a_trial_that_misses_a_left_out_file_is_told_about_link(box):
    box.write("weights/big.bin", "3")
    box.write(".gitignore", "weights/")
    (trial,) = Job(box, "def train(config): open('weights/big.bin')").run(code=1)
    assert "weights" in trial["reason"] and "`link`" in trial["reason"]


def test_a_trial_has_the_workers_environment_without_its_credentials(box):
    invite = box.hpod("broker", "invite", "--role", "worker").stdout.strip()
    code = """
    def train(config):
        import psutil
        note(env=dict(os.environ), raw=psutil.Process().environ(), arguments=psutil.Process().cmdline())
        return 1
    """
    job = Job(box, code, env={"PLAIN": "a $b"})
    box.hpod("submit", job.file, env={"ONLY_SUBMITTER": "1"})
    worker = job.worker(
        env={"HPOD_BROKER": invite, "ONLY_WORKER": "1", "HPOD_HOME": str(box.folder / "none")}
    )
    job.wait()
    (seen,) = job.notes()
    assert seen["env"]["PLAIN"] == "a $b" and "ONLY_WORKER" in seen["env"]
    assert "ONLY_SUBMITTER" not in seen["env"]
    assert invite not in str(seen) + worker.output


def test_experiments_run_side_by_side_and_workers_keep_to_their_pool_and_name(box):
    first, second = (Job(box, QUICK, name=f"{name}-{box.id}", trials=3) for name in "ab")
    other = Job(box, QUICK, name=f"c-{box.id}", pool=f"other-{box.id}")
    for job in (first, second, other):
        job.submit()
    first.worker("--cpu", "--experiment", first.name)
    first.wait()
    assert first.worker("--cpu", "--experiment", first.name, "--exit-when-idle", "1s").wait() == 0
    assert [job.status()["trials"]["completed"] for job in (first, second, other)] == [3, 0, 0]
    second.worker()
    second.wait()
    assert other.status()["trials"]["completed"] == 0
    box.hpod("cancel", other.name)


def test_reuse_keeps_a_process_and_replaces_it_after_a_crash(box):
    code = """
    import random
    def train(config, trial):
        note()
        print("trial", trial.number)
        if trial.number == 3:
            os._exit(1)
        return random.random()
    """
    job = Job(box, code, trials=7, retries=0, isolation="reuse", seed=2)
    scores = [each["score"] for each in job.run()]
    assert len({each["pid"] for each in job.notes()}) == 2
    assert box.hpod("logs", job.name, 5).stdout == "trial 5\n"
    fresh = Job(box, code, name=f"fresh-{box.id}", trials=7, retries=0, seed=2)
    assert scores == [each["score"] for each in fresh.run()]


def test_a_reused_process_shows_no_trial_what_an_earlier_one_did_to_its_directory(box):
    code = """
    CHANGES = [
        lambda: None,
        lambda: Path("part/text.txt").write_text("SAME"),
        lambda: Path("part/new.txt").touch(),
        lambda: Path("part/text.txt").unlink(),
        lambda: Path("part/text.txt").chmod(0o600),
        lambda: os.rename("part", "moved"),
        lambda: __import__("shutil").rmtree(os.getcwd()),
        lambda: None,
    ]
    def train(config, trial):
        text = Path("part/text.txt")
        note(files=sorted(map(str, Path().rglob("*"))), text=text.read_text(), mode=text.stat().st_mode)
        (trial.dir / "kept").touch()
        CHANGES[trial.number]()
        return 1
    """
    box.write("part/text.txt", "same")
    job = Job(box, code, trials=8, retries=0, isolation="reuse")
    assert [each["state"] for each in job.run()] == ["completed"] * 8
    assert job.notes() == job.notes()[:1] * 8


def test_processes_forked_ahead_serve_one_trial_each_and_do_not_stay(box):
    job = Job(box, "def train(config): note(); time.sleep(0.15); return 1", trials=12).submit()
    worker = psutil.Process(job.worker(workers=2).pid)
    assert [outcomes(each) for each in job.wait()] == [["completed"]] * 12
    assert len({each["pid"] for each in job.notes()}) == 12

    def trial_processes():
        keepers = [each for server in worker.children() for each in server.children()]
        return [each for keeper in keepers for each in keeper.children()]

    wait_for(lambda: not trial_processes(), "the spare processes to end")


def test_debug_runs_trials_in_the_calling_process_where_pdb_works(box):
    code = "def train(config): secret = 6 * 7; note(); breakpoint(); time.sleep(0.3); return 1"
    job = Job(box, code, trials=2, timeout="0.1s")
    trials = job.run("--debug", input="p secret\nc\nc\n")
    assert [each["state"] for each in trials] == ["completed"] * 2
    assert "(Pdb) 42" in job.done.stdout
    assert len({each["pid"] for each in job.notes()}) == 1


@pytest.mark.parametrize(
    ("budget", "reason"),
    [({"step_budget": 30}, "30 steps"), ({"time_budget": "1s"}, "time budget"), ({"target": 0.3}, "target")],
)
def test_the_first_budget_that_is_reached_ends_the_search(box, budget, reason):
    code = (
        "def train(config, trial):\n for step in trial.steps(): time.sleep(0.02); trial.report(loss=1 / step)"
    )
    job = Job(box, code, trials=None, max_steps=10, **budget)
    trials = job.run()
    assert reason in job.status()["reason"]
    assert job.status()["state"] == "completed"
    assert all(each["state"] in ("completed", "cancelled") for each in trials)
