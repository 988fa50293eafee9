"""Names for the hubs and sites that one person reaches. Each stands for a folder with a client.json."""

import os
from pathlib import Path

import msgspec

from hanse.home.json_files import read_json, write_json
from hanse.home.layout import home_dir
from hanse.model.errors import HanseError, Problem, invalid

_VERSION = 1


class Context(msgspec.Struct, frozen=True):
    home: str
    domain: str | None = None


class Contexts(msgspec.Struct):
    version: int = _VERSION
    current: str | None = None
    contexts: dict[str, Context] = {}

    @classmethod
    def read(cls) -> "Contexts":
        try:
            return read_json(config_dir() / "contexts.json", cls, _VERSION)
        except (FileNotFoundError, NotADirectoryError):
            return cls()

    def write(self) -> None:
        write_json(config_dir() / "contexts.json", self)

    def named(self, name: str) -> Context:
        if name not in self.contexts:
            known = ", ".join(self.contexts) or "none; see `hanse context add`"
            raise HanseError(Problem.NOT_FOUND, f"there is no context {name[:63]!r} (known: {known})")
        return self.contexts[name]


def config_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "hanse"


def resolve(home: str | Path | None = None, name: str | None = None) -> Context:
    """The first of: `home`, `name`, $HANSE_HOME, $HANSE_CONTEXT, the current context, and ~/.hanse."""
    if home and name:
        raise invalid("give a home or a context, not both")
    if home or (not name and os.environ.get("HANSE_HOME")):
        return Context(str(home_dir(home)))
    contexts = Contexts.read()
    name = name or os.environ.get("HANSE_CONTEXT") or contexts.current
    return contexts.named(name) if name else Context(str(home_dir()))
