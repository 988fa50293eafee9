"""A real Kubernetes cluster with the shipped RBAC, and a way to its API server that a test can cut."""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import httpx
import yaml

from tests.agent.runtimes.suite import IMAGE, this_python
from tests.cluster import until

ROOT = Path(__file__).resolve().parents[4]
KUBE_UP = ROOT / "scripts" / "kube-up"
TOOLS = Path(
    os.environ.get("KUBE_TOOLS") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kube-up")
)
JOBS = "hanse-jobs"
NODE_IP = "10.200.0.1"


@contextlib.contextmanager
def inside(namespace):
    """This thread, and whatever it starts, is in that network namespace."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", namespace).open() as there:
        assert libc.setns(there.fileno(), 0) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            assert libc.setns(home.fileno(), 0) == 0


@contextlib.contextmanager
def kubernetes():
    # Not pytest's folder: the cluster's sockets need short paths.
    with tempfile.TemporaryDirectory(prefix="kube-", dir="/tmp") as folder, _running(Path(folder)) as kube:
        yield kube


@contextlib.contextmanager
def _running(folder):
    subprocess.run([KUBE_UP, "up", folder / "cluster"], check=True, stdout=subprocess.DEVNULL)
    try:
        with inside((folder / "cluster" / "netns").read_text().strip()), contextlib.closing(Kube(folder)) as kube:
            yield kube
    finally:
        subprocess.run([KUBE_UP, "down", folder / "cluster"], check=True)


class Kube:
    """Acts as the cluster's admin."""

    def __init__(self, folder):
        self.folder, self._admin = folder, folder / "cluster" / "kubeconfig"
        config = yaml.safe_load(self._admin.read_text())
        headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        self.http = httpx.Client(base_url=f"https://{NODE_IP}:6443", headers=headers, verify=False, trust_env=False)
        self.http.timeout = 60
        device = [{"op": "add", "path": "/status/capacity/example.com~1gpu", "value": "2"}]
        self.call("PATCH", "/api/v1/nodes/node/status", device)
        self.grant()
        until(lambda: self.items("serviceaccounts"))
        self.way = Way()
        config["users"][0]["user"]["token"] = self.kubectl("create", "token", "hanse-agent", "-n", "hanse").strip()
        config["clusters"][0]["cluster"]["server"] = f"https://{NODE_IP}:{self.way.port}"
        (folder / "agent.kubeconfig").write_text(yaml.safe_dump(config))
        (folder / "template.yaml").write_text(yaml.safe_dump(_with_this_python()))

    def close(self):
        self.way.close()
        self.http.close()

    def node(self, *more):
        """The value of --node."""
        files = f"kubeconfig={self.folder}/agent.kubeconfig,template={self.folder}/template.yaml"
        return ",".join((f"alice/pods:runtime=kubernetes,namespace={JOBS},image={IMAGE},{files}", *more))

    def kubectl(self, *arguments, input=None):
        command = [TOOLS / "conda/bin/kubectl", f"--kubeconfig={self._admin}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def grant(self):
        self.kubectl("apply", "-f", ROOT / "deploy" / "rbac.yaml")

    def call(self, method, path, body=None, **query):
        kind = "application/json-patch+json" if method == "PATCH" else "application/json"
        path = path if path.startswith("/") else f"/api/v1/namespaces/{JOBS}/{path}"
        content = None if body is None else json.dumps(body)
        response = self.http.request(method, path, content=content, params=query, headers={"Content-Type": kind})
        assert response.is_success, response.text
        return response.json()

    def items(self, path, **query):
        return self.call("GET", path, **query)["items"]

    def pods(self, job):
        return self.items("pods", labelSelector=f"hanse/job={job}")

    @contextlib.contextmanager
    def having(self, resource, name, spec):
        self.call("POST", resource, {"metadata": {"name": name}, "spec": spec})
        try:
            yield
        finally:
            self.call("DELETE", f"{resource}/{name}")

    def leftovers(self):
        paths = ("pods", "secrets", "services", f"/apis/networking.k8s.io/v1/namespaces/{JOBS}/networkpolicies")
        return [item["metadata"]["name"] for path in paths for item in self.items(path, labelSelector="hanse/agent")]


def _with_this_python():
    """A node's template that makes hanse's image of busybox, by showing it this machine's Python."""
    outermost = this_python()
    mounts = [{"name": f"host-{n}", "mountPath": place, "readOnly": True} for n, place in enumerate(outermost)]
    volumes = [{"name": f"host-{n}", "hostPath": {"path": place}} for n, place in enumerate(outermost)]
    env = [{"name": "PATH", "value": f"/bin:{Path(sys.executable).parent}"}]
    return {"spec": {"volumes": volumes, "containers": [{"volumeMounts": mounts, "env": env}]}}


class Way:
    """Passes TCP on to the API server."""

    def __init__(self):
        self._listener = socket.create_server((NODE_IP, 0))
        self.port = self._listener.getsockname()[1]
        self._lock, self._open, self._is_cut = threading.Lock(), set(), False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                with self._lock:
                    if self._is_cut:
                        near.close()
                        continue
                    far = socket.create_connection((NODE_IP, 6443))
                    self._open |= {near, far}
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65_536):
                sink.sendall(data)
        with self._lock:
            _hang_up(sink)
            self._open.discard(source)
            source.close()

    def _sever(self):
        with self._lock:
            self._is_cut = True
            for each in self._open:
                _hang_up(each)

    @contextlib.contextmanager
    def cut(self):
        self._sever()
        try:
            yield
        finally:
            self._is_cut = False

    def close(self):
        self._sever()
        _hang_up(self._listener)
        self._listener.close()


def _hang_up(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
