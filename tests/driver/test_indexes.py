"""Every query that a real experiment makes is taken from MongoDB's profiler, and explained."""

import pytest

from hpod.broker.indexing import Indexer
from hpod.broker.sweeping import sweep_once
from tests.job import Job

pytestmark = pytest.mark.slow

# The bell is capped and read in order. The others hold a document for each live client or supervisor.
SCANNED_ON_PURPOSE = {"bell", "clients", "supervisors", "system.profile"}
ALL_EXPERIMENTS = ("experiments", "deleted", "None")  # every document is wanted
# The broker makes these as it starts, and then every ten minutes.
SWEEPS = {("experiments", "$expr", "deleted", "None"), ("blobs.files", "condemned", "None")}
CODE = """
def train(config, trial):
    trial.track(state={})
    print("output")
    for step in trial.steps():
        trial.report(loss=config["x"] / step, checkpoint=step == 1)
"""


def query_of(entry):
    command = entry.get("command", {})
    stages = command.get("pipeline") or [{}]
    found = command.get("filter") or command.get("query") or command.get("q") or stages[0].get("$match")
    return {"filter": found, **({"sort": command["sort"]} if "sort" in command else {})} if found else None


def test_every_hot_query_uses_an_index(own):
    own.hpod("broker", "start", "--lease", "4s", timeout=900)
    job = Job(own, CODE, trials=30, max_steps=3, scheduler="asha")
    with own.store() as store:
        db = store.connection.read(lambda db: db)
        db.create_collection("system.profile", capped=True, size=64 << 20)
        db.command("profile", 2)
        job.run(workers=2)
        job.status()
        own.hpod("trials", job.name, "--sort", "score", "--limit", 5)
        sweep_once(store, tombstones=True)
        Indexer(store).run_once()
        db.command("profile", 0)
        plans = {}
        for entry in db["system.profile"].find():
            collection, query = entry["ns"].partition(".")[2], query_of(entry)
            if query and collection not in SCANNED_ON_PURPOSE:
                shape = (collection, *sorted(query["filter"]), str(query.get("sort")))
                if shape not in plans:
                    plans[shape] = str(db.command("explain", {"find": collection, **query})["queryPlanner"])
    assert {"work", "result", "worker_join", "worker_leave", "rounds", "trials"} <= {
        each[0] for each in plans
    }
    assert {shape for shape, plan in plans.items() if "COLLSCAN" in plan} <= {ALL_EXPERIMENTS, *SWEEPS}
