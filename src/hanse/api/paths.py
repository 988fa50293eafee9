"""How a client puts a user's name into a path of the native API, so that it cannot reach another route."""

from urllib.parse import quote

from hanse.model.errors import invalid


def segment(name: str) -> str:
    """A user's name as one part of a path."""
    if not name or "/" in name:
        raise invalid(f'{name!r} is not a name: a name is not empty and holds no "/"')
    if name in (".", ".."):  # HTTP clients resolve these
        raise invalid(f"{name!r} is not a name")
    return quote(name, safe="", errors="replace")


def locate(collection: str, name: str) -> tuple[str, dict[str, str]]:
    """The path and query of `name` or `namespace/name`."""
    namespace, slash, rest = name.partition("/")
    if not slash:
        return f"/{collection}/{segment(name)}", {}
    if not namespace or not rest or "/" in rest:
        raise invalid(f"{name!r} is neither NAME nor NAMESPACE/NAME")
    return f"/{collection}/{segment(rest)}", {"namespace": namespace}
