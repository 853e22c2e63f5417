"""Each value depends on all earlier ones and on the random state, so a wrong resume shows in the next."""

import json
import os
import random
import subprocess
import time


def next_memory(memory, draw):
    return (memory * 7 + draw) % 1


def loss(x, step, memory):
    return x + 1 / step + memory / 100


def train(config, trial):
    child = subprocess.Popen(["sleep", "3600"], start_new_session=True)
    diary = os.open(os.environ["CHAOS_DIARY"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(**entry):
        os.write(diary, (json.dumps({"trial": trial.number, "pid": os.getpid(), **entry}) + "\n").encode())

    state = {"memory": 0.0}
    trial.track(state=state)
    note(child=child.pid, resumed=trial.step)
    for step in trial.steps():
        time.sleep(config["step_seconds"])
        state["memory"] = next_memory(state["memory"], random.random())
        value = loss(config["x"], step, state["memory"])
        note(step=step, loss=value)
        trial.report(loss=value)
