"""What a name may look like. Names become folders, so nothing else gets past here."""

import re

from hanse.model.errors import invalid

DEFAULT = "default"

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_LOOSE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9_])?")


def _check(pattern: re.Pattern[str], what: str, name: str, longest: int, letters: str) -> str:
    if not name:
        raise invalid(f"{what} is empty")
    if len(name) > longest:
        raise invalid(f'{what} "{name[:40]}…" has {len(name)} characters; the limit is {longest}')
    if not pattern.fullmatch(name):
        raise invalid(f"{what} {name!r} may hold only {letters}, and must start and end with a letter or digit")
    return name


def check_name(what: str, name: str, longest: int = 253) -> str:
    """A Kubernetes-style name: for domains, namespaces, jobs, apps, queues and nodes."""
    return _check(_NAME, what, name, longest, 'lower-case letters, digits, "-" and "."')


def check_loose_name(what: str, name: str, longest: int = 128) -> str:
    """For tasks, roles, ports, tables and sources, which people also spell with capitals and "_"."""
    return _check(_LOOSE, what, name, longest, 'letters, digits, "-", "_" and "."')


def split(name: str) -> tuple[str, str]:
    """The namespace and name of `name` or `namespace/name`."""
    namespace, _, rest = name.rpartition("/")
    return namespace or DEFAULT, rest


def qualified(namespace: str, name: str) -> str:
    return name if namespace == DEFAULT else f"{namespace}/{name}"
