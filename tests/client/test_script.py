"""A function that a script passes to `hpod.run` gives in a trial what it gives when the script calls it."""

import json
import textwrap

import pytest

pytestmark = pytest.mark.slow

COMPARE = """
import json as _json
_results = hpod.run(train, minimize="loss", trials=1, retries=0, cpu=True, workers=1, quiet=True, **KEYS)
print(_json.dumps([_results.best.last["seen"], train({})["seen"], _results.best.logs()]))
"""


def seen(box, script, *arguments, keys=None, **how):
    """What `train` reports in a trial, which must be what it returns by hand. The script has no guard."""
    box.write("tune.py", f"import hpod\nKEYS = {keys or {}}\n{textwrap.dedent(script)}{COMPARE}")
    done = box.python(box.project / "tune.py", *arguments, **how)
    tuned, by_hand, box.log = json.loads(done.stdout.splitlines()[-1])
    assert tuned == by_hand
    assert "Warning" not in done.stderr
    assert "hpod:" not in box.log
    return tuned


@pytest.mark.parametrize("keys", [{}, {"isolation": "reuse"}, {"debug": True}], ids=str)
def test_arguments_and_path(box, keys):
    box.write("vendor/units.py", "METRE = 100")
    script = """
    import argparse, os, sys
    sys.path.append(os.path.join(os.path.dirname(__file__), "vendor"))

    def train(config):
        import units
        parser = argparse.ArgumentParser()
        parser.add_argument("--length", type=int, default=1)
        return {"loss": 0, "seen": parser.parse_args().length * units.METRE}
    """
    assert seen(box, script, "--length", 7, keys=keys) == 700


def test_what_the_script_did_to_its_modules(box):
    box.write(
        "options.py",
        """
        import os, types
        SIZE = "toy"
        RATE = 1
        DEPTH = int(os.environ.get("DEPTH", 1))
        MODELS = {}
        PROCESS = os.getpid()
        shared = types.SimpleNamespace(width=1, height=1)
        class Limits:
            most = 1
        def choose(depth):
            global DEPTH
            DEPTH = depth
        def register(kind):
            MODELS[kind.__name__] = kind
            return kind
        def area():
            return shared.width * shared.height
        """,
    )
    box.write("loader.py", "import options\nROWS = {'toy': 10, 'full': 900}[options.SIZE]")
    script = """
    import os, options
    from options import shared
    options.SIZE = "full"
    import loader
    setattr(options, "RATE", 2)
    options.choose(3)
    options.Limits.most = 4
    shared.width = 5

    @options.register
    class Wide:
        units = 6

    def train(config):
        shared.height = 2
        values = [loader.ROWS, options.RATE, options.DEPTH, options.Limits.most, options.area()]
        own = [options.MODELS["Wide"] is Wide, options.PROCESS == os.getpid()]
        return {"loss": 0, "seen": values + own}
    """
    assert seen(box, script) == [900, 2, 3, 4, 10, True, True]


def test_what_the_script_did_to_its_process_and_its_libraries(box):
    box.write("site-packages/engine.py", "_mode = ['slow']\nflag = 0\ndef set_mode(mode): _mode[0] = mode")
    box.write("plugin.py", "import engine\nengine.flag += 1")
    script = """
    import csv, decimal, logging, sys, warnings
    import numpy as np
    sys.path.append("site-packages")
    import engine, plugin

    def prepare(mode):
        engine.set_mode(mode)
        np.seterr(divide="raise")

    logging.basicConfig(level=logging.INFO, format="<%(message)s>")
    warnings.filterwarnings("error", "careful")
    decimal.getcontext().prec = 3
    csv.field_size_limit(99)
    prepare("fast")
    if len(sys.argv) > 5:
        engine.set_mode("never")

    def train(config):
        logging.info("begun")
        try:
            warnings.warn("careful")
        except UserWarning:
            values = [str(decimal.Decimal(1) / 3), csv.field_size_limit(), np.geterr()["divide"]]
            return {"loss": 0, "seen": [*values, engine._mode[0], engine.flag]}
    """
    assert seen(box, script) == ["0.333", 99, "raise", "fast", 1]
    assert box.log == "<begun>\n"


def test_the_top_level_runs_once_and_each_search_gets_its_own_closure(box):
    box.write("options.py", "BASE = 0")
    box.write(
        "tune.py",
        f"""
        import hpod, options
        with open({str(box.folder / "runs")!r}, "a") as file:
            file.write("x")
        for factor in (2, 3):
            options.BASE = 10 * factor
            def train(config, factor=factor):
                return options.BASE + factor
            print(hpod.run(train, minimize="loss", trials=1, cpu=True, quiet=True).best.score)
        """,
    )
    assert box.python("tune.py").stdout.split() == ["22.0", "33.0"]
    assert (box.folder / "runs").read_text() == "x"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_child_processes_find_the_scripts_functions_and_classes(box, method):
    box.write("options.py", "POWER = 1")
    box.write(
        "tune.py",
        f"""
        import dataclasses, functools, multiprocessing, hpod, options
        options.POWER = 3
        OFFSET = 1

        @dataclasses.dataclass
        class Box:
            value: int

        @functools.cache
        def power(x, left):
            return x * power(x, left - 1) if left else 1

        def work(box):
            return Box(power(box.value, options.POWER) + OFFSET)

        def train(config):
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                return sum(each.value for each in pool.map(work, [Box(2), Box(3)]))

        print(hpod.run(train, minimize="loss", trials=1, timeout=60, cpu=True, quiet=True).best.score)
        """,
    )
    assert box.python("tune.py").stdout == "37.0\n"


def test_classes_and_functions_that_are_found_by_name(box):
    script = """
    import inspect, pickle

    class Scaler:
        class Part:
            size = 4

    def double(x):
        return 2 * x

    with open("scaler.pkl", "wb") as file:
        pickle.dump(Scaler.Part(), file)

    def train(config):
        with open("scaler.pkl", "rb") as file:
            part = pickle.loads(pickle.dumps(pickle.load(file)))
        chosen = globals()["dou" + "ble"]
        return {"loss": 0, "seen": [chosen(part.size), inspect.getsource(chosen).split()[-1]]}
    """
    assert seen(box, script) == [8, "x"]


def test_a_script_that_is_started_from_another_folder_reads_its_files_there(box):
    (box.folder / "inputs").mkdir()
    (box.folder / "inputs/value.txt").write_text("5")
    script = "def train(config): return {'loss': 0, 'seen': open('inputs/value.txt').read()}"
    assert seen(box, script, cwd=box.folder) == "5"


def test_a_traceback_shows_the_scripts_lines(box):
    script = "import hpod\ndef train(config):\n    return 1 / 0\n"
    box.write("tune.py", script + f"hpod.run(train, name='{box.id}', minimize='y', trials=1, cpu=True)")
    box.python("tune.py", code=1)
    assert 'tune.py", line 3, in train\n    return 1 / 0' in box.hpod("logs", box.id, 0).stdout


def test_set_up_that_cannot_travel_is_named_once(box):
    box.write("options.py", "LOCK = None")
    box.write(
        "tune.py",
        """
        import threading, hpod, options
        options.LOCK = threading.Lock()
        hpod.run(lambda config: 1, minimize="loss", trials=1, cpu=True, quiet=True)
        """,
    )
    assert box.python("tune.py").stderr.count("tune.py:2: trials do not get this set-up: options.LOCK") == 1


def test_a_file_without_a_guard_can_name_its_own_function(box):
    keys = f"run='tune.py:train', name='{box.id}', minimize='loss', trials=1"
    box.write(
        "tune.py", f"import hpod\ntrain = lambda _: 4\nprint(hpod.run(dict({keys}), cpu=True).best.score)"
    )
    assert box.python("tune.py").stdout == "4.0\n"


def test_a_named_search_continues_unless_its_trials_would_differ(box):
    box.write("options.py", "SIZE = 0")
    box.write(
        "tune.py",
        f"""
        import sys, hpod, options
        options.SIZE = int(sys.argv[1])
        class Model:
            pass
        def train(config):
            return options.SIZE + len(Model.__name__)
        hpod.run(train, name="{box.id}", minimize="loss", trials=1, cpu=True)
        """,
    )
    box.python("tune.py", 1)
    box.write("notes.md", "so far so good")
    assert "Continuing" in box.python("tune.py", 1, "--verbose").stderr
    assert "the script's arguments or set-up changed" in box.python("tune.py", 2, code=1).stderr


def test_torch_is_set_up_as_in_the_script(box):
    script = """
    import torch
    from torch.utils.data import DataLoader, Dataset

    torch.set_default_dtype(torch.float64)
    torch.backends.cudnn.benchmark = True

    class Numbers(Dataset):
        def __len__(self):
            return 2
        def __getitem__(self, index):
            return torch.ones(1)

    class Net(torch.nn.Linear):
        pass

    def train(config):
        torch.save(Net(1, 1), "net.pt")
        net = torch.load("net.pt", weights_only=False)
        batch = next(iter(DataLoader(Numbers(), num_workers=1)))
        return {"loss": 0, "seen": [str(net(batch).dtype), torch.backends.cudnn.benchmark]}
    """
    assert seen(box, script) == ["torch.float64", True]
