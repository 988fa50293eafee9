"""Hubs, sites and agents started by their own commands, on this machine or on the hosts of a tests.network.Network.

with Deployment(tmp_path) as world:
    hub = world.hub()
    alice, bob = world.sites(hub, "alice", "bob")
    world.introduce(alice, bob)
    alice.hanse("get", "nodes")
"""

import concurrent.futures
import contextlib
import itertools
import json
import os
import re
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import httpx

from hanse.agent.leftovers import end_all
from hanse.home.layout import node_dirs
from tests.cluster import FINAL, HANSE, until
from tests.network import Host, Network, program

HERE = Host()


class Server:
    """One `hanse ROLE` with its home, and the commands of the people on its machine."""

    def __init__(self, role, home, host, name, env=None):
        self.role, self.home, self.host, self.name = role, home, host, name
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        self.env = {**inherited, "HANSE_HOME": str(home), **(env or {})}
        self.process = None
        self._log = home.with_name(f"{home.name}.log")

    def start(self, *flags, wait=True):
        """Options are remembered, so a later start needs none."""
        self._logged = len(self.log())
        with self._log.open("ab") as log:
            command = [*self.host.prefix, HANSE, self.role, *map(str, flags)]
            self.process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self.wait_ready() if wait else self

    def wait_ready(self):
        def ready():
            assert self.process.poll() is None, self.log()
            return re.search(r"^ready: .*\n", self.log()[self._logged :], re.MULTILINE)

        self.ready_line = until(ready, 120)[0]
        return self

    def stop(self):
        """As SIGTERM does: replicas carry on."""
        if process := self.process:
            self.process = None
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def log(self):
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    @property
    def url(self):
        return re.search(r"https?://[^\s,;]+", self.ready_line)[0]

    @property
    def port(self):
        return int(json.loads((self.home / f"{self.role}.json").read_text())["listen"].rpartition(":")[2])

    @property
    def fingerprint(self):
        return re.search(r"fingerprint (\w+)", self.ready_line)[1]

    @property
    def folder(self):
        """Of a site: its key, policy, audit log and `data`."""
        return self.home / "domains" / self.name

    @property
    def entry(self):
        """What its client.json says of it."""
        client = json.loads((self.home / "client.json").read_text())
        return client["domains"].get(self.name, client)

    def hanse(self, *arguments, check=True, input=None, timeout=120):
        command = [*self.host.prefix, HANSE, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, input=input, timeout=timeout)
        assert not check or done.returncode == 0, f"{command} gave {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.hanse(*arguments, "-o", "json").stdout)

    def http(self, method, path, **options):
        """With the admin's token, from its own host. Far cheaper than a command."""
        entry = self.entry
        trust = ssl.create_default_context(cafile=self.home / entry["ca"]) if "ca" in entry else False
        if "certificate" in entry:
            trust.load_cert_chain(self.home / entry["certificate"], self.home / entry["key"])
        headers = {"Token": entry["token"], **options.pop("headers", {})}

        def request():
            with httpx.Client(trust_env=False, timeout=90, verify=trust) as http:
                return http.request(method, entry["url"] + path, headers=headers, **options)

        return self.host.call(request)

    def native(self, method, path, **options):
        response = self.http(method, f"/hanse/v1/{path}", **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def job(self, name):
        return self.native("GET", f"jobs/{name}")

    def reach(self, name, *phases):
        """Waits for one of `phases` (default: any final one) and returns the job. Fails if it ends otherwise."""
        job = until(lambda: (j := self.job(name))["phase"] in (*phases, *FINAL) and j, 120)
        assert not phases or job["phase"] in phases, job
        return job


class Deployment:
    """Without `host`, a server runs here and listens on loopback. With one, it uses TLS, as it does off loopback."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.servers = []
        self._numbers = itertools.count(1)
        self._network = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        if kind:
            print(self.logs())
        self.close()

    def host(self):
        """A new machine. Needs the marker `network`."""
        if self._network is None:
            self._network = Network()
            self._cleanup.callback(self._network.close)
        return self._network.host()

    def server(self, role, name, host=HERE, env=None):
        """Not started yet."""
        server = Server(role, self.folder / f"{name}-{next(self._numbers)}", host, name, env)
        self.servers.append(server)
        return server

    def hub(self, *flags, host=HERE, name="hub", env=None):
        return self.server("hub", name, host, env).start("--listen", host.listen(), *flags)

    def site(self, hub, domain, *flags, host=HERE, direct=False, join=None, wait=True, env=None):
        """It approves jobs by itself unless `flags` say otherwise. Only with `direct` has it a gateway."""
        join = join or hub.native("POST", "domains", json={"name": domain})["join"]
        listen = host.listen()
        gateway = ["--gateway", f"{'http' if host is HERE else 'https'}://{listen}"] if direct else []
        defaults = ["--listen", listen, "--cpu", "8", "--memory", "16Gi", "--approve", "auto", *gateway]
        return self.server("site", domain, host, env).start("--join", join, *defaults, *flags, wait=wait)

    def sites(self, hub, *domains):
        return [site.wait_ready() for site in [self.site(hub, domain, wait=False) for domain in domains]]

    def agent(self, site, node, *flags, host=HERE, join=None, env=None):
        join = join or site.native("POST", f"nodes/{node}/invite")["join"]
        return self.server("agent", node, host, env).start("--join", join, "--cpu", "8", "--memory", "16Gi", *flags)

    def introduce(self, *sites):
        """Each confirms the others' fingerprints."""
        for site, partner in itertools.permutations(sites, 2):
            site.native("PUT", f"partners/{partner.name}", json={"fingerprint": partner.fingerprint})

    def nginx(self, host, locations):
        """On port 443 of `host`, with a certificate that nobody trusts. Returns its URL. Needs the marker `network`."""
        from hanse.model.settings import Tls
        from hanse.net.https import prepare

        folder = self.folder / f"nginx-{next(self._numbers)}"
        prepare(Tls(str(folder), (host.address,)))
        paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {folder}/pid; events {{}}
            http {{
                access_log {folder}/access.log; {paths}
                server {{
                    listen 443 ssl; ssl_certificate {folder}/server.pem; ssl_certificate_key {folder}/server.pem;
                    {locations}
                }}
            }}
        """)
        self._daemon(host, 443, program("nginx"), "-e", folder / "error.log", "-c", folder / "nginx.conf")
        return f"https://{host.address}"

    def proxy(self, host, *, user="hanse", password="secret"):
        """An HTTP proxy on `host`. Returns its URL. Needs the marker `network`."""
        config = self.folder / f"tinyproxy-{next(self._numbers)}.conf"
        config.write_text(f"Port 3128\nTimeout 600\nMaxClients 100\nLogLevel Critical\nBasicAuth {user} {password}\n")
        self._daemon(host, 3128, program("tinyproxy"), "-d", "-c", config)
        return f"http://{user}:{password}@{host.address}:3128"

    def _daemon(self, host, port, *command):
        assert host is not HERE, "it listens on every interface"
        process = subprocess.Popen([*host.prefix, *command], stdout=subprocess.DEVNULL)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

        def listens():
            assert process.poll() is None, f"{command} ended"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        until(lambda: host.call(listens))

    def logs(self):
        return "\n".join(f"== {server.home.name}\n{server.log()[-20_000:]}" for server in self.servers)

    def close(self):
        with self._cleanup:
            with concurrent.futures.ThreadPoolExecutor(16) as pool:
                list(pool.map(Server.stop, self.servers))
            for server in self.servers:
                for folder in node_dirs(server.home):
                    end_all(folder)
        assert "Traceback" not in self.logs(), self.logs()
