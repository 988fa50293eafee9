"""Small jobs whose every step a test controls through files."""

import json
import sys

from tests.cluster import unique, until


def submit(cluster, script, domain="alice", **options):
    body = {"command": ["sh", "-c", script], "name": unique("job"), "cpu": "100m", **options}
    return cluster.native("POST", "jobs", domain, json=body)["name"]


def python(code):
    return f"exec {sys.executable} - <<'END'\n{code}\nEND"


def gated(gate, then="true"):
    """Notes each start in `gate.starts`, and waits until the file `gate` exists."""
    # Not `$$`, which in an app's command stands for one "$".
    return f"echo `exec sh -c 'echo $PPID'` >> {gate}.starts; until [ -e {gate} ]; do sleep 0.05; done; {then}"


def starts(gate):
    path = gate.with_name(f"{gate.name}.starts")
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def started(gate, count=1):
    return until(lambda: len(starts(gate)) >= count and starts(gate))


def define_app(cluster, script):
    name = unique("app")
    container = {"name": "main", "command": ["sh", "-c", script]}
    body = {
        "name": name,
        "image": {"name": "none", "tag": "1"},
        "deploy_templates": [{"name": "t", "containers": [container]}],
    }
    assert cluster.kuscia("appimage/create", body)["status"]["code"] == 0
    return name


def task(app, *domains, alias="main", config=None, **options):
    parties = [{"domain_id": domain} for domain in domains]
    return {
        "alias": alias,
        "app_image": app,
        "parties": parties,
        "task_input_config": json.dumps(config or {}),
        **options,
    }


def submit_tasks(cluster, *tasks, **options):
    name = unique("joint")
    status = cluster.kuscia("job/create", {"job_id": name, "initiator": "alice", "tasks": tasks, **options}, "alice")[
        "status"
    ]
    assert status["code"] == 0, status
    return name


def joint(cluster, script, *domains):
    return submit_tasks(cluster, task(define_app(cluster, script), *(domains or ("alice", "bob"))))


def start_psi(cluster, alices_key="id"):
    """Of the two tables called `ids`."""
    tables = [{"domain": d, "table": "ids", "keys": [key]} for d, key in (("alice", alices_key), ("bob", "id"))]
    return cluster.native("POST", "psi", json={"tables": tables, "output": "both"})["name"]


def why(cluster, name, domain="alice"):
    return cluster.native("GET", f"jobs/{name}/why", domain)


def act(cluster, verb, name, domain="alice"):
    return cluster.native("POST", f"jobs/{name}/{verb}", domain)
