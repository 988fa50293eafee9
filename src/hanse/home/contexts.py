"""Names for the hubs and sites that one person reaches. Each stands for a folder with a client.json."""

import os
from pathlib import Path

import msgspec

from hanse import __version__
from hanse.home.layout import home_dir
from hanse.model.errors import HanseError, Problem, invalid
from hanse.net.files import write_atomically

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
        path = config_dir() / "contexts.json"
        try:
            stored = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
            if (version := msgspec.convert(stored, _Versioned).version) > _VERSION:
                raise invalid(f"{path} has format {version}, from a newer hanse than this {__version__}")
            return msgspec.convert(stored, cls)
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise invalid(f"{path} is damaged: {error}") from None

    def write(self) -> None:
        write_atomically(config_dir() / "contexts.json", msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    def named(self, name: str) -> Context:
        if name not in self.contexts:
            known = ", ".join(self.contexts) or "none; see `hanse context add`"
            raise HanseError(Problem.NOT_FOUND, f"there is no context {name[:63]!r} (known: {known})")
        return self.contexts[name]


class _Versioned(msgspec.Struct):
    version: int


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
