import pytest

from tests.driver.stage import Stage
from tests.harness import Sandbox


@pytest.fixture(scope="package")
def driverless(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("driverless"))
    sandbox.hpod("broker", "start", "--no-drivers", "--lease", "2s", timeout=900)
    yield sandbox
    sandbox.close()


@pytest.fixture
def staged(driverless):
    """Makes experiments whose drivers the test steps by hand."""
    stages = []
    with driverless.store() as store:
        yield lambda **keys: stages.append(Stage(store, **keys)) or stages[-1]
        for each in stages:
            each.close()
