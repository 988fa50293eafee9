"""A KusciaAPI client as its users write one, and an app that runs the shell script in its task's config."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.cluster import Cluster, unique, until

FINISHED = ("Succeeded", "Failed", "Cancelled", "ApprovalReject")


class Kuscia:
    """At a domain's site with its token, or at the hub with the operator's."""

    def __init__(self, cluster: Cluster, domain: str | None = None) -> None:
        server = cluster.client["domains"][domain] if domain else cluster.client
        self.cluster, self.domain, self.url, self.token = cluster, domain, server["url"], server["token"]

    def send(self, path: str, content: bytes, headers: dict | None = None) -> httpx.Response:
        return self.cluster.http("POST", f"/api/v1/{path}", self.domain, content=content, headers=headers or {})

    def post(self, path: str, /, **body: object) -> dict:
        response = self.send(path, json.dumps(body).encode())
        assert response.status_code == 200, response.text
        return response.json()

    def ok(self, path: str, /, **body: object) -> dict:
        answer = self.post(path, **body)
        assert answer["status"]["code"] == 0, answer["status"]
        return answer.get("data")

    def refusal(self, path: str, /, **body: object) -> tuple[int, str]:
        status = self.post(path, **body)["status"]
        return status["code"], status["message"]

    def submit(self, *tasks: dict, **fields: object) -> str:
        return self.ok("job/create", **job(*tasks, **{"initiator": self.domain or "alice"} | fields))["job_id"]

    def status(self, job_id: str) -> dict:
        return self.ok("job/query", job_id=job_id)["status"]

    def until(self, job_id: str, condition: Callable[[dict], object]) -> dict:
        return until(lambda: condition(status := self.status(job_id)) and status)

    def reaches(self, job_id: str, state: str) -> dict:
        status = self.until(job_id, lambda status: status["state"] in (state, *FINISHED))
        assert status["state"] == state, status
        return status

    @contextmanager
    def watching(self, **body: object) -> Iterator[Iterator[dict]]:
        url, headers = f"{self.url}/api/v1/job/watch", {"Token": self.token}
        with httpx.stream("POST", url, json=body, headers=headers, timeout=60, trust_env=False) as response:
            assert response.status_code == 200
            yield map(json.loads, response.iter_lines())


def script_app(name: str, ports: tuple[dict, ...] = (), **template: object) -> dict:
    container = {
        "name": "main",
        "command": ["sh", "run.sh"],
        "working_dir": "/work",
        "config_volume_mounts": [
            {"mount_path": f"/work/{file}", "sub_path": file} for file in ("run.sh", "config.json")
        ],
        "ports": ports,
        "resources": {"requests": {"cpu": "10m", "memory": "1Mi"}},
    }
    return {
        "name": name,
        "image": {"name": "busybox", "tag": "1"},
        "config_templates": {"run.sh": "{{{.TASK_INPUT_CONFIG.sh}}}", "config.json": '"{{.TASK_INPUT_CONFIG}}"'},
        "deploy_templates": [{"name": "main", "containers": [container], **template}],
    }


def task(app: str, alias: str, sh: str = "", at: str = "alice", config: dict | None = None, **fields: object) -> dict:
    return {
        "app_image": app,
        "alias": alias,
        "parties": [{"domain_id": domain} for domain in at.split()],
        "task_input_config": json.dumps({"sh": sh, **(config or {})}, ensure_ascii=False),
        **fields,
    }


def job(*tasks: dict, **fields: object) -> dict:
    return {"job_id": unique("kuscia"), "initiator": "alice", "tasks": tasks, **fields}


def wait_for(gate: Path) -> str:
    """A line of shell."""
    return f"until [ -e '{gate}' ]; do sleep 0.05; done"


def states(status: dict) -> dict[str, str]:
    return {each["alias"]: each["state"] for each in status["tasks"]}
