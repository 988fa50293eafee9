"""The options that a server remembers in its home from one start to the next, and how given ones change them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec

from hanse.home.json_files import read_json, write_json
from hanse.home.layout import server_of
from hanse.home.nodes import image_named
from hanse.model.errors import invalid
from hanse.model.resources import parse_duration, parse_quantity
from hanse.net.addresses import check_url, join_address, split_address
from hanse.net.proxies import check_proxy

_VERSION = 1
# Empty, these mean "none" rather than "the default".
_MAY_BE_EMPTY = ("ingress", "domains")


class Remembered(msgspec.Struct, forbid_unknown_fields=True):
    """A field has the name of the option that sets it."""

    server: ClassVar[str]  # one of `layout.SERVERS`
    version: int = _VERSION

    @classmethod
    def read(cls, home: Path) -> Self:
        """The defaults, in a new home."""
        if (path := home / f"{cls.server}.json").exists():
            return read_json(path, cls, _VERSION)
        if other := server_of(home):  # two servers would write over each other's `client.json`
            raise invalid(f"{home} is the home of `hanse {other}`; give `hanse {cls.server}` its own with --home")
        return cls()

    def write(self, home: Path) -> None:
        write_json(home / f"{self.server}.json", self)

    def follow(self, options: Mapping[str, Any]) -> None:
        """An option that is given replaces the one remembered. An empty one brings its default back."""
        for name, value in options.items():
            if value == "" and name not in _MAY_BE_EMPTY:
                setattr(self, name, getattr(type(self)(), name))
            elif value is not None and value != ():
                setattr(self, name, _parse(name, value))
        self.check()

    def check(self) -> None:
        """Raises HanseError if the options do not go together."""
        raise NotImplementedError


def _parse(name: str, value: Any) -> object:
    option = f"--{name.replace('_', '-')}"
    match name:
        case "listen" | "ingress" | "gateway_listen" if value:
            return join_address(*split_address(value))
        case "urls" | "hubs":
            return tuple(dict.fromkeys(check_url(option.removesuffix("s"), url) for url in value if url))
        case "gateway" | "site":
            return check_url(option, value)
        case "tls_cert" | "tls_key" | "client_ca":
            return str(Path(value).expanduser().absolute())
        case "proxy":
            return check_proxy(value)
        case "cpu" | "memory":
            return parse_quantity(name, value)
        case "domains":
            return tuple(filter(None, map(str.strip, value.split(","))))
        case "nodes":
            return tuple(filter(None, value))
        case "images":
            return dict(map(image_named, filter(None, value)))
        case "kuscia_ports":
            if not re.fullmatch(r"\d{1,5},\d{1,5}", value, re.ASCII):
                raise invalid("--kuscia-ports takes two numbers, such as 8082,8083")
            return tuple(map(int, value.split(",")))
        case "lost_after" | "keep_finished" | "keep_deleted" | "certificate_lifetime":
            seconds = parse_duration(option, value)
            if name == "lost_after" and seconds < 1:
                raise invalid("--lost-after must be at least 1s")
            return seconds
        case _:
            return value
