"""Runs hpod as a user does: real commands, real processes, a real mongod."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import psutil

from hpod.store.home import locator
from hpod.store.store import Store

ROOT = Path(__file__).parent.parent
MARK = "TEST_SANDBOX"


def wait_for(condition, what="the condition", timeout=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        process = psutil.Process(pid)
        # The first thread is a zombie while the others still hold the files and ports.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


class Background:
    """A command that runs beside the test, with its output in a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True, **options
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def send(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=90):
        return self.process.wait(timeout)

    def stop(self):
        if self.process.poll() is None:
            self.send(signal.SIGCONT)
            self.send(signal.SIGTERM)
        return self.wait()


class Sandbox:
    """A project folder and an environment. Every process started from it inherits a mark of its own."""

    def __init__(self, folder, home=None):
        self.folder = folder
        self.project = folder / "project"
        self.project.mkdir(parents=True)
        self.home = home or folder / "home"
        self.id = uuid.uuid4().hex[:8]
        dropped = ("HPOD_BROKER", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
        dropped += ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if name not in dropped}
        self.env |= {"HPOD_HOME": str(self.home), "HPOD_SCRATCH": str(folder / "scratch"), MARK: self.id}
        self._background = []

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def python(self, *arguments, code=0, env=None, cwd=None, timeout=240, **options):
        options.setdefault("input", "")
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert code is None or done.returncode == code, (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def hpod(self, *arguments, **options):
        """Run a command and check its exit code (`code`; None accepts any)."""
        return self.python("-m", "hpod", *arguments, **options)

    def json(self, *arguments, **options):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.hpod(*arguments, "--json", **options).stdout, parse_constant=refuse)

    def start(self, *arguments, env=None, cwd=None):
        log = self.folder / f"background-{len(self._background)}.log"
        command = [sys.executable, "-m", "hpod", *map(str, arguments)]
        self._background.append(Background(command, log, env=self.env | (env or {}), cwd=cwd or self.folder))
        return self._background[-1]

    def store(self, patience_s=30):
        return Store.at(locator(None, self.env), patience_s)

    def processes(self):
        """The live processes that descend from this sandbox's commands, and no others."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(MARK) == self.id and is_alive(process.pid):
                    found.append(process)
        return found

    def close(self):
        """Stop what the test left running in the ways a user would. Anything that survives is a leak."""
        try:
            for each in self._background:
                each.stop()
            if self.home.is_relative_to(self.folder) and self.home.exists():
                self.hpod("broker", "stop", code=None)
            wait_for(lambda: not self.processes(), "leaked processes to end", timeout=20)
        finally:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    print("leaked:", process.cmdline())
                    process.kill()
