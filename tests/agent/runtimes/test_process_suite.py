import pytest

from tests.agent.runtimes.suite import Suite
from tests.cluster import Cluster

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    running = Cluster(tmp_path_factory.mktemp("home"), "--cpu", "16", "--memory", "16Gi", "--lost-after", "10m")
    yield running
    running.close()


class TestProcesses(Suite):
    pass
