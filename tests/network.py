"""Hosts in network namespaces, joined by a switch that is in one too. Nothing in them can reach any other network.

The namespaces have no names: each lives as long as a process that waits for the test's end.
"""

import contextlib
import ctypes
import os
import secrets
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_claims = []


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or name


class Host:
    """This machine itself, unless a Network made it."""

    def __init__(self, address="127.0.0.1", holder=None, network=None):
        self.address = address
        self.holder = holder
        self._network = network
        self.prefix = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"] if holder else []

    def run(self, name, *arguments, input=None):
        done = subprocess.run([*self.prefix, program(name), *arguments], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def call(self, function):
        """Runs `function` in a thread whose new sockets are this host's."""
        if self.holder is None:
            return function()

        def inside():
            with Path(f"/proc/{self.holder.pid}/ns/net").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def listen(self):
        """A free HOST:PORT, below the ports that replicas and outgoing connections get."""
        while True:
            port = secrets.choice(range(2_000, 10_000))
            with self.call(socket.socket) as probe, contextlib.suppress(OSError):
                # The UDP port of that number is kept, so no other test picks it before its server listens.
                _claims.append(claim := socket.socket(type=socket.SOCK_DGRAM))
                claim.bind(("127.0.0.1", port))
                probe.bind((self.address, port))
                return f"{self.address}:{port}"

    def firewall(self, *, open_ports=(), may_dial=None):
        """Drops every inbound connection but to `open_ports`. With `may_dial`, it can dial only those hosts."""
        always = "ct state established,related accept"
        ports = "".join(f"tcp dport {port} accept; " for port in open_ports)
        hosts = "".join(f"ip daddr {host.address} accept; " for host in may_dial or ())
        rest = "" if may_dial is None else "reject;"
        rules = f"""
            flush ruleset
            table inet wall {{
                chain in {{ type filter hook input priority 0; policy drop; iif lo accept; {always}; {ports} }}
                chain out {{ type filter hook output priority 0; oif lo accept; {always}; {hosts} {rest} }}
            }}
        """
        self.run("nft", "-f", "-", input=rules)

    @contextlib.contextmanager
    def unplugged(self):
        """Its packets vanish, and nobody is told."""
        switch, port = self._network.switch, f"p{self.holder.pid}"
        switch.run("ip", "link", "set", port, "nomaster")
        try:
            yield
        finally:
            switch.run("ip", "link", "set", port, "master", "switch")


class Network:
    def __init__(self):
        self._holders = []
        self.switch = Host(holder=self._namespace())
        self.switch.run("ip", "-batch", "-", input="link add switch type bridge\nlink set switch up\n")

    def host(self):
        holder = self._namespace()
        host, port = Host(f"10.77.0.{len(self._holders)}", holder, self), f"p{holder.pid}"
        plug = f"link add {port} type veth peer name eth0 netns {holder.pid}\nlink set {port} master switch up\n"
        self.switch.run("ip", "-batch", "-", input=plug)
        host.run("ip", "-batch", "-", input=f"link set lo up\naddr add {host.address}/24 dev eth0\nlink set eth0 up\n")
        return host

    def _namespace(self):
        command = ["unshare", "--net", "sh", "-c", "echo made; exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._holders.append(holder)
        assert holder.stdout.readline() == "made\n", "network namespaces need root"
        return holder

    def close(self):
        for holder in self._holders:
            holder.communicate()
