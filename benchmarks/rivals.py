"""The rivals, HyperQueue and kube-scheduler, for the other benchmarks to take turns with.

Each runs in a network namespace with no way out, since they listen on every interface. Kubernetes needs root.
"""

import contextlib
import http.client
import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import yaml

KUBE_UP = Path(__file__).parents[1] / "scripts/kube-up"


class Unfinished(Exception):
    """Leaves HyperQueue's wait before it sleeps, so that its sleep is not measured."""


@contextlib.contextmanager
def hyperqueue():
    """Gives `run(count, pause)`: the seconds that so many jobs take, if it looks for their end after each pause."""
    setup = 'ip link set lo up && hostname localhost && exec "$@"'
    unshare = ["unshare", "-nu" if os.geteuid() == 0 else "-rnu", "sh", "-c", setup, "sh"]
    command = [*unshare, sys.executable, __file__, "_hyperqueue"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(count, pause):
            print(count, pause, file=process.stdin, flush=True)
            return float(next(line for line in process.stdout if line.startswith("took ")).split()[1])

        run(50, 0.02)
        yield run


def _hyperqueue():
    """It keeps no journal, and discards its jobs' output."""
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    def run(count, pause):
        began, pending = time.perf_counter(), set()
        for _ in range(count):
            job = Job()
            job.program(["/bin/true"], stdout=None, stderr=None)
            pending.add(client.submit(job).id)

        def progress(jobs):
            assert not any(status["failed"] for status in jobs.values())
            pending.difference_update(job for job, status in jobs.items() if status["completed"])
            if pending:
                raise Unfinished

        while pending:
            try:
                client.connection.wait_for_jobs(sorted(pending), progress)
            except Unfinished:
                time.sleep(pause)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder, LocalCluster(folder, WorkerConfig(cores=8)) as cluster:
        client = cluster.client()
        for count, pause in map(str.split, sys.stdin):
            print("took", run(int(count), float(pause)), flush=True)


def kube_scheduler(way):
    """Pods a second, in a new cluster."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([KUBE_UP, "up", folder], env={**os.environ, "KUBE_QPS": "5000"}, check=True, stdout=sys.stderr)
        try:
            inside = ["ip", "netns", "exec", Path(folder, "netns").read_text().strip()]
            return float(subprocess.check_output([*inside, sys.executable, __file__, "_kube_scheduler", folder, way]))
        finally:
            subprocess.run([KUBE_UP, "down", folder], check=True, stdout=sys.stderr)


def _kube_scheduler(folder, way):
    """With its API server and etcd. The controllers and the real node are paused, so that they take no time."""
    config = yaml.safe_load(Path(folder, "kubeconfig").read_text())
    headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}", "Content-Type": "application/json"}
    address, trust = (
        config["clusters"][0]["cluster"]["server"][8:],
        ssl.create_default_context(cafile=f"{folder}/tls.crt"),
    )
    parts = {p.name(): p for p in psutil.Process(int(Path(folder, "pid").read_text().split()[0])).children(True)}

    def ask(requests):
        with contextlib.closing(http.client.HTTPSConnection(address, context=trust)) as connection:
            for method, path, body in requests:
                connection.request(method, f"/api/v1/{path}", body and json.dumps(body), headers)
                answer = (response := connection.getresponse()).read()
                assert response.status < 300, answer
        return json.loads(answer)

    def create(path, bodies):
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(ask, ([("POST", path, body) for body in bodies[n::32]] for n in range(32))))

    for name in ("kube-controller-manager", "kubelet", "kube-proxy"):
        parts[name].send_signal(signal.SIGSTOP)
    status = {"allocatable": {"cpu": "5", "pods": "110"}, "capacity": {"cpu": "5", "pods": "110"}}
    create("nodes", [{"metadata": {"name": f"n{n}"}, "status": status} for n in range(1000)])
    time.sleep(2)
    container = {"name": "c", "image": "none", "resources": {"requests": {"cpu": "1"}}}
    spec = {"containers": [container], "tolerations": [{"operator": "Exists"}], "automountServiceAccountToken": False}
    if way == "waiting":
        parts["kube-scheduler"].send_signal(signal.SIGSTOP)
    began = time.perf_counter()
    create("namespaces/default/pods", [{"metadata": {"name": f"p{n}"}, "spec": spec} for n in range(5000)])
    if way == "waiting":
        began = time.perf_counter()
        parts["kube-scheduler"].send_signal(signal.SIGCONT)
    last = [("GET", f"namespaces/default/pods/p{number}", None) for number in range(4999, 4967, -1)]
    for request in last:  # far cheaper than a list, which would slow the scheduler down
        while not ask([request])["spec"].get("nodeName"):
            time.sleep(0.2)
    while ask([("GET", "namespaces/default/pods?fieldSelector=spec.nodeName%3D&limit=1", None)])["items"]:
        time.sleep(0.2)
    print(5000 / (time.perf_counter() - began))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
