"""How soon a standby hub serves: `python -m benchmarks.failover`. It needs PostgreSQL, as the tests do."""

import signal
import statistics
import tempfile
import time

from tests.cluster import until
from tests.deploy.test_standby import pair, submit
from tests.deployment import Deployment
from tests.store.postgres import empty_store
from tests.tables.sources.servers import postgresql


def take_over(server, number):
    """Seconds until the standby is ready, and until a site's job is acknowledged."""
    with tempfile.TemporaryDirectory() as folder, Deployment(folder) as world:
        leader, standby, site = pair(world, empty_store(server))
        for job in range(200):
            assert submit(site, f"before-{job}", "true")
        began = time.perf_counter()
        leader.process.send_signal(number)
        standby.wait_ready()
        ready = time.perf_counter() - began
        until(lambda: submit(site, f"after-{time.time_ns()}", "true"))
        acknowledged = time.perf_counter() - began
        leader.kill()
        return ready, acknowledged


if __name__ == "__main__":
    with postgresql() as server:
        for what, number in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
            ready, acknowledged = map(
                statistics.median, zip(*(take_over(server, number) for _ in range(3)), strict=True)
            )
            print(f"leader {what}: standby ready after {ready:.1f} s, a site's job taken after {acknowledged:.1f} s")
