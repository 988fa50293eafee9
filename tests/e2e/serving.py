"""An app that serves HTTP, and deployments of it."""

import json
import sys

import httpx

HTTP = httpx.Client(trust_env=False, timeout=90, verify=False)
# `/` answers for itself and for its partner, which it asks. `/sick` and `/busy` spoil its probes.
SERVER = """
import http.client, http.server, json, os, signal, socketserver
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))  # the first process of a container would ignore it
define, state = json.loads(os.environ["CLUSTER_DEFINE"]), {"/live": 200, "/ready": 200}
class Handler(http.server.BaseHTTPRequestHandler):
    wbufsize = -1  # one write, so that a kill cuts no answer in two
    def do_GET(self):
        me = {"domain": os.environ["KUSCIA_DOMAIN_ID"], "config": os.environ["INPUT_CONFIG"], "pid": os.getpid()}
        me["id"], me["source"] = os.environ["SERVING_ID"], self.headers["Kuscia-Source"]
        state.update({"/sick": {"/live": 500}, "/busy": {"/ready": 503}}.get(self.path, {}))
        if self.path == "/quit":
            os._exit(0)
        if self.path == "/":
            other = define["parties"][define["selfPartyIdx"] - 1]["services"][0]["endpoints"][0]
            partner = http.client.HTTPConnection(other, timeout=60)
            partner.request("GET", "/own")
            me["partner"] = json.load(partner.getresponse())
        body = json.dumps(me).encode() + self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(state.get(self.path, 200))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
    def log_message(self, *arguments):
        pass
if os.environ["INPUT_CONFIG"] == "broken":
    raise SystemExit("KeyError: 'model'")
socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("127.0.0.1", int(os.environ["KUSCIA_PORT_API_NUMBER"])), Handler).serve_forever()
"""


def app(name="model"):
    def probe(path):
        return {"httpGet": {"path": path, "port": "api"}, "periodSeconds": 1, "timeoutSeconds": 30}

    container = {
        "name": "main",
        "command": [sys.executable, "-S", "-c", SERVER],
        "ports": [{"name": "api", "scope": "Cluster"}, {"name": "admin", "scope": "Domain"}],
        "resources": {"requests": {"cpu": "500m"}},
        "readinessProbe": probe("/ready"),
        "startupProbe": probe("/live") | {"failureThreshold": 120},
        "livenessProbe": probe("/live") | {"failureThreshold": 2},
    }
    spec = {"image": {"name": "none"}, "deployTemplates": [{"name": "t", "spec": {"containers": [container]}}]}
    return manifest("AppImage", name, spec)


def manifest(kind, name, spec):
    return json.dumps(
        {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    )


def deployment(name, config, replicas, domains=("alice", "bob")):
    parties = [{"domainID": d, "appImageRef": "model", "template": {"replicas": replicas}} for d in domains]
    return manifest("KusciaDeployment", name, {"initiator": domains[0], "inputConfig": config, "parties": parties})
