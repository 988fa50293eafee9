"""What the recordings of a release have in common: their definitions, and how a home becomes text."""

import re
import sqlite3
from contextlib import closing

WEBHOOK = "http://webhook.invalid"  # nothing is sent while recording, and a test puts its own server here
FOR_EVER = "36000d"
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


def dump(store):
    def as_text(blob):
        return "CAST('" + bytes.fromhex(blob[1]).decode().replace("'", "''") + "' AS BLOB)"

    with closing(sqlite3.connect(store)) as connection:
        return re.sub(r"X'([0-9A-F]+)'", as_text, "\n".join(connection.iterdump())) + "\n"


def keep(home, target, renamed=None):
    """Stores become text, with `renamed`'s keys replaced. Locks, sockets, servers' logs and ballast are left out."""
    for path in home.rglob("*"):
        name = path.relative_to(home)
        if not path.is_file() or name.parts[0] in ("run", "logs") or path.suffix == ".ballast":
            continue
        if path.suffix == ".db":
            name, text = name.with_suffix(".db.sql"), dump(path)
            for old, new in (renamed or {}).items():
                text = text.replace(old, new)
            content = text.encode()
        else:
            content = path.read_bytes()
        if "nodes" in name.parts:  # files that are given their room ahead
            content = content.rstrip(b"\0")
        if path.name == "journal":  # so that its process ids mean nothing on this machine either
            content = re.sub(rb'"boot":"[^"]*"', b'"boot":"another"', content)
        assert bytes(home.parent) not in content, name
        if content:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(content)
