"""Records what this release stores, and what users read from it: python -m tests.store.record_release

Run it once for each release that changes a store's format. A recording is never changed afterwards.
"""

import json
import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from hanse.store.formats import HEADS
from tests.cluster import Cluster
from tests.e2e.jobs import act, start_psi, submit

RELEASES = Path(__file__).parent / "releases"
DEFINITIONS = """
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 2}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: mine}, spec: {clusterQueue: team}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 7}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  suspend: true
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, command: [date]}]}}}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: step}
spec: {tasks: [{name: t, replicas: 1, template: {spec: {containers: [{name: c, image: i, command: [date]}]}}}]}
---
apiVersion: kuscia.secretflow/v1alpha1
kind: AppImage
metadata: {name: own}
spec: {image: {name: i, tag: "1"}, deployTemplates: [{name: t, spec: {containers: [{name: c, command: [date]}]}}]}
"""


def live_a_little(cluster):
    cluster.hanse("apply", "-f", "-", "--domain", "alice", input=DEFINITIONS)
    for domain in ("alice", "bob"):
        cluster.hanse("data", "add", "ids", "-", "--domain", domain, input="id\n1\n2\n")
    matched, _unapproved = start_psi(cluster), start_psi(cluster)
    act(cluster, "approve", matched, "bob")
    cluster.reach(matched, "Succeeded")
    cluster.reach(submit(cluster, "echo KeyError: age; exit 3", name="twice", retries=1, back_off=0), "Failed")
    act(cluster, "restart", "twice")
    cluster.reach("twice", "Failed")
    submit(cluster, "true", name="held", suspended=True, queue="mine", priority_class="high")
    submit(cluster, "true", name="huge", cpu=4096)
    cluster.reach(submit(cluster, "sleep 600", name="running"), "Running")
    cluster.native("DELETE", f"jobs/{submit(cluster, 'true', name='gone', cpu=4096)}")


def dump(store):
    def as_text(blob):
        return "CAST('" + bytes.fromhex(blob[1]).decode().replace("'", "''") + "' AS BLOB)"

    with closing(sqlite3.connect(store)) as connection:
        return re.sub(r"X'([0-9A-F]+)'", as_text, "\n".join(connection.iterdump())) + "\n"


if __name__ == "__main__":
    release = RELEASES / f"hub-{HEADS['hub']}-site-{HEADS['site']}"
    release.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as home:
        cluster = Cluster(home, "--approve", "manual", "--app-errors", "keep", "--cpu", "4", "--memory", "8Gi")
        try:
            live_a_little(cluster)
            read = {
                "jobs": cluster.native("GET", "jobs")["jobs"],
                "gone": cluster.native("GET", "jobs/gone/why"),
                "tables": [table["name"] for table in cluster.json("get", "tables")],
            }
        finally:
            cluster.close()
        (release / "hub.sql").write_text(dump(cluster.home / "hub/hub.db"))
        (release / "site.sql").write_text(dump(cluster.home / "domains/alice/site.db"))
        (release / "read.json").write_text(json.dumps(read, indent=1) + "\n")
