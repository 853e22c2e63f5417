import pytest

from hpod.testing.simulator import Simulation


@pytest.fixture
def search():
    """Runs a simulated experiment to its end, and returns the engine's state."""

    def run(curve, workers=4, **keys):
        objective = {} if "maximize" in keys or "minimize" in keys else {"minimize": "loss"}
        simulation = Simulation({"seed": 0, **objective, **keys}, curve, workers)
        simulation.run()
        return simulation.engine.state

    return run
