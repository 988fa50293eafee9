"""An AppImage's config templates: the part of Go's template language that Kuscia's apps use."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hanse.dialects.kuscia.lookup import Lookup
from hanse.model.errors import HanseError, invalid

_BLANK = " \t\r\n"
_ACTION = re.compile(
    r"""\{\{\{\.(?P<query>[^{}]+)\}\}\}?
      | \{\{ (?P<trims_left>-[ \t\r\n])?
             (?: [ \t\r\n]*+ \.(?P<name>[^\W\d]\w*+) [ \t\r\n]*? | /\* (?:[^*]|\*(?!/))*+ \*/ )
             (?P<trims_right>[ \t\r\n]-)? \}\}""",
    re.VERBOSE,
)
_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', (f"\\{letter}" for letter in 'abfnrtv"\\'), strict=True))
_NOT_PLAIN = re.compile(r"[^ !#-\[\]-~]")


class Variable(NamedTuple):
    """`{{.NAME}}`: its value, escaped for use between double quotes."""

    name: str


class Query(NamedTuple):
    """`{{{.NAME.field[key=value]}}}`: a part of a JSON value, not escaped."""

    path: str

    @property
    def name(self) -> str:
        return re.split(r"[.\[]", self.path, maxsplit=1)[0]


def variables(template: str) -> list[str]:
    """The names that a template uses. Raises HanseError for an action that `render` cannot carry out."""
    return list(dict.fromkeys(piece.name for piece in _pieces(template) if not isinstance(piece, str)))


def render(template: str, values: Mapping[str, str]) -> str:
    """One pass, so what a value holds is never read as template. A name without a value gives nothing."""
    lookup = Lookup(values)
    parts = []
    for piece in _pieces(template):
        match piece:
            case Variable(name):
                parts.append(escape(values.get(name, "")))
            case Query(path):
                parts.append(lookup.text(path))
            case str():
                parts.append(piece)
    return "".join(parts)


def escape(value: str) -> str:
    """Go's strconv.Quote without the enclosing quotes.

    Kuscia trims every quote from the ends, so a value that ends in one leaves a lone backslash, which swallows
    the template's own closing quote. Here that last quote stays.
    """
    return _NOT_PLAIN.sub(lambda found: _escape_character(found[0]), value)


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isprintable():
        return character
    code = ord(character)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _pieces(template: str) -> Iterator[str | Variable | Query]:
    at, trimming = 0, False
    while True:
        start = template.find("{{", at)
        text = template[at : start if start >= 0 else None]
        text = text.lstrip(_BLANK) if trimming else text
        if start < 0:
            yield text
            return
        action = _ACTION.match(template, start)
        if not action:
            raise _unsupported(template, start)
        yield text.rstrip(_BLANK) if action["trims_left"] else text
        if action["name"]:
            yield Variable(action["name"])
        elif action["query"]:
            yield Query(action["query"])
        at, trimming = action.end(), bool(action["trims_right"])


def _unsupported(template: str, start: int) -> HanseError:
    line = template.count("\n", 0, start) + 1
    words, closed, _ = template[start : start + 80].partition("}}")
    action = " ".join((words + closed if closed else words.partition("\n")[0]).split())
    return invalid(
        f"line {line} of the template has the action {action!r}; "
        "only {{.NAME}} and {{{.NAME.field[key=value]}}} are supported"
    )
