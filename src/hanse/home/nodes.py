"""What `--node` says."""

import os
import platform
import sys
from pathlib import Path
from typing import cast, get_args

from msgspec.structs import replace

from hanse import __version__
from hanse.model.errors import invalid
from hanse.model.names import check_name
from hanse.model.nodes import RUNTIME_LABEL, Effect, Node, RuntimeName, Taint
from hanse.model.resources import CPU, MEMORY, parse_quantity
from hanse.model.runtimes import FILE_OPTIONS, OPTIONS, option_names, read_options
from hanse.net.addresses import socket_url

_MOST_DEVICES = 1024


def parse_node(domain: str, text: str, cpu: int | None, memory: int | None) -> Node:
    """From `[DOMAIN/]NAME[:KEY=VALUE,...]`. Without `cpu` or `memory` it offers all of this machine's."""
    head, _, settings = text.partition(":")
    name = check_name("the node's name", head.rpartition("/")[2], 63)
    pairs = list(filter(None, map(str.strip, settings.split(","))))
    runtime, options, pairs = _runtime(head, pairs)
    capacity = {
        CPU: (os.cpu_count() or 1) * 1000 if cpu is None else cpu,
        MEMORY: os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if memory is None else memory,
    }
    arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": sys.platform, "kubernetes.io/arch": arch}
    if runtime == "kubernetes":  # this machine says nothing of the cluster's
        capacity, labels = {key: given for key, given in ((CPU, cpu), (MEMORY, memory)) if given is not None}, {}
    if runtime != "process":
        labels[RUNTIME_LABEL] = runtime
    taints, devices = [], {}
    for setting in pairs:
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
    devices = {} if runtime == "kubernetes" else devices  # a cluster hands out its own
    node = Node(domain, name, capacity, labels, tuple(taints), devices, version=__version__)
    node = replace(node, runtime=runtime, options=options)
    if runtime != "process":
        read_options(node, OPTIONS[runtime])
    return node


def _runtime(head: str, pairs: list[str]) -> tuple[RuntimeName, dict[str, str], list[str]]:
    """Also its options, and the settings that are left."""
    given = dict(pair.partition("=")[::2] for pair in pairs)
    runtime = given.get("runtime", "process")
    if runtime not in get_args(RuntimeName):
        raise invalid(f"--node {head}: there is no runtime {runtime!r}; use one of {', '.join(get_args(RuntimeName))}")
    own = option_names(runtime)
    for other in OPTIONS:
        if misplaced := [key for key in option_names(other) if key in given and key not in own]:
            raise invalid(f"--node {head}: {misplaced[0]} is a setting of runtime={other}")
    options = {key: value for key, value in given.items() if key in own}
    options |= {key: str(Path(options[key]).expanduser().absolute()) for key in FILE_OPTIONS if options.get(key)}
    left = [pair for pair in pairs if pair.partition("=")[0] not in ("runtime", *own)]
    return cast(RuntimeName, runtime), options, left


def image_named(text: str) -> tuple[str, str]:
    name, _, folder = text.partition("=")
    path = Path(folder).expanduser().absolute()
    if not name or not folder or not (path / "bin").is_dir():
        raise invalid(f"--image {text!r} must be NAME=DIR, where DIR has a folder `bin`, as a virtual environment does")
    return name, str(path)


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
