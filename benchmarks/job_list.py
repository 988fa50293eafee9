"""How long the console's list of jobs takes when many are stored: python benchmarks/job_list.py [JOBS]

It fills a hub's store with finished jobs, starts `hanse up` on it, and asks what the console asks.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from hanse.core.events import Commanded
from hanse.hub.ledger import Ledger, Timing
from hanse.model.calls import Verb
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.views import Approval
from hanse.store.hub import HubStore

QUERIES = {
    "first page": {},
    "page near the end": {"before": 500},
    "search, many match": {"search": "train-9"},
    "search, none matches": {"search": "nowhere"},
    "phase, none matches": {"phase": "AwaitingApproval"},
    "phase, all of alice's match": {"phase": "Cancelled"},
    "phase and search, none matches": {"phase": "Cancelled", "search": "nowhere"},
}


def fill(path: Path, count: int) -> None:
    """All are alice's but the first, so bob's list has to find one job among them."""
    with closing(HubStore(path)) as store:
        ledger, now = Ledger(store, Timing(), time.time()), time.time()
        ledger.ensure_default_queues(["alice", "bob"], now)
        for number in range(count):
            domain = "alice" if number else "bob"
            spec = JobSpec(f"train-{number}", domain, (Task("main", (Party(domain),)),), suspended=True)
            job = ledger.submit(f"{number:016x}", spec, {domain: Approval.APPROVED}, "", now)
            ledger.apply(Commanded(job, Verb.CANCEL, domain), now)
            if number % 1000 == 999:
                ledger.commit(now)
        ledger.commit(now)


def milliseconds(server: dict, query: dict) -> float:
    with httpx.Client(base_url=server["url"], headers={"Token": server["token"]}, trust_env=False, timeout=60) as http:
        answers = (http.get("/hanse/v1/jobs", params={"limit": 50, **query}).raise_for_status() for _ in range(7))
        return 1000 * statistics.median(answer.elapsed.total_seconds() for answer in answers)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "hub").mkdir()
        fill(home / "hub" / "hub.db", count)
        command = [sys.executable, "-m", "hanse", "up", "--home", folder, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as up:
            try:
                assert up.stdout.readline().startswith("ready")
                client = json.loads((home / "client.json").read_text())
                servers = {**client["domains"], "hub": client}
                print(f"{f'{count:,} jobs, median ms':32}" + "".join(f"{name:>8}" for name in servers))
                for name, query in QUERIES.items():
                    print(f"{name:32}" + "".join(f"{milliseconds(server, query):8.1f}" for server in servers.values()))
            finally:
                up.terminate()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
