"""What `--node` says."""

import os
import platform
import sys
from typing import get_args

from msgspec.structs import replace

from hanse import __version__
from hanse.model.errors import invalid
from hanse.model.names import check_name
from hanse.model.nodes import Effect, Node, Taint
from hanse.model.resources import CPU, MEMORY, parse_quantity
from hanse.net.addresses import socket_url

_MOST_DEVICES = 1024


def parse_node(domain: str, text: str, cpu: int | None, memory: int | None) -> Node:
    """From `[DOMAIN/]NAME[:KEY=VALUE,...]`. Without `cpu` or `memory` it offers all of this machine's."""
    head, _, settings = text.partition(":")
    name = check_name("the node's name", head.rpartition("/")[2], 63)
    capacity = {
        CPU: (os.cpu_count() or 1) * 1000 if cpu is None else cpu,
        MEMORY: os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if memory is None else memory,
    }
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": sys.platform, "kubernetes.io/arch": arch}
    taints, devices = [], {}
    for setting in filter(None, map(str.strip, settings.split(","))):
        key, equals, value = setting.partition("=")
        kind, _, rest = key.partition(".")
        if kind == "taint" and rest:
            taints.append(_taint(setting.partition(".")[2]))
        elif not equals or not key:
            raise invalid(f"--node {head}: {setting!r} is not KEY=VALUE")
        elif kind == "label" and rest:
            labels[rest] = value
        elif kind == "devices" and rest:
            devices[rest] = tuple(dict.fromkeys(filter(None, value.split("+"))))
            capacity[rest] = len(devices[rest])
        else:
            capacity[key] = parse_quantity(key, value)
            if key.rpartition("/")[2] == "gpu" and capacity[key] <= _MOST_DEVICES:
                devices[key] = tuple(map(str, range(capacity[key])))
    return Node(domain, name, capacity, labels, tuple(taints), devices, version=__version__)


def with_gateway(node: Node, url: str) -> Node:
    """`url` is that of the server whose port partners reach. Without one, the hub relays."""
    return replace(node, gateway=socket_url(url, f"/hanse/v1/tunnel/{node.name}")) if url else node


def _taint(text: str) -> Taint:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    for known in get_args(Effect):
        if known == (effect or "NoSchedule"):
            return Taint(key, value, known)
    raise invalid(f"the taint {text!r} has no known effect; use one of {', '.join(get_args(Effect))}")
