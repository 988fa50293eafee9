"""Typed reading of a document, in which no field can be passed over in silence.

A translator asks for each field that it knows: it reads it, or calls `warn`, `refuse` or `accept`.
Whatever nobody asked for is unknown, and `reading` refuses it by path and line with a suggestion.
"""

import difflib
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, overload

from hanse.dialects.documents import Node
from hanse.model.errors import HanseError, Problem
from hanse.model.reasons import one_line

# The names under a field that is not read, so that a misspelling is caught there too. None: anything.
Shape = Mapping[str, "Shape | None"]

INT32 = 2**31 - 1


class FieldError(HanseError):
    """Already says where."""


def closest(word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    folded = {name.lower(): name for name in known}
    word = unicodedata.normalize("NFKC", word[:100]).strip().lower()
    # In a short word, two swapped letters leave too little in common for difflib.
    matches = difflib.get_close_matches(word, folded, 1, cutoff) or [n for n in folded if sorted(n) == sorted(word)]
    return folded[matches[0]] if matches else None


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a sentence that refuses `word`."""
    if match := closest(word, known):
        return f'did you mean "{match}"?'
    return f"expected one of: {', '.join(sorted(filter(None, known)))}" if known else "nothing belongs here"


@dataclass
class LeftToPod:
    """What was asked for that only a pod can honour."""

    wishes: int = 0  # would have been warned about
    demands: int = 0  # would have been refused


class Fields:
    """One mapping of a document. A null is the same as leaving the field out."""

    def __init__(self, node: Node, path: str = "", parent: "Fields | None" = None) -> None:
        self.path = path
        self.line = node.line
        self.given = node.value is not None
        self._parent = parent
        self._entries: dict[str, Node] = node.value if isinstance(node.value, dict) else {}
        self._asked: set[str] = set()
        self._sections: dict[str, Fields] = {}
        self._all: list[Fields] = parent._all if parent else []
        self._warnings: list[tuple[int, str]] = parent._warnings if parent else []
        self._left: list[LeftToPod] = parent._left if parent else []
        self.for_pods: bool = parent.for_pods if parent else False  # its domain has a Kubernetes node
        if self.given and not isinstance(node.value, dict):
            raise self.error("", f"expected a mapping, found {_found(node)}")
        self._all.append(self)

    # Reading

    def has(self, key: str) -> bool:
        """Whether it is given. If it is, it must still be read."""
        if key in self._entries and self._entries[key].value is not None:
            return True
        self._asked.add(key)
        return False

    def names(self) -> list[str]:
        """The keys of a mapping whose keys are the user's own."""
        return list(self._entries)

    def require(self, *keys: str) -> None:
        for key in keys:
            node = self._take(key)
            if node is None or node.value in ("", []):
                raise self.error(key, "is required")

    def raw(self, key: str) -> Any:
        """The value as plain data, unchecked."""
        node = self._take(key)
        return node.plain() if node else None

    def text(self, key: str, default: str = "") -> str:
        node = self._take(key)
        return self._text(key, node) if node else default

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(self._text(f"{key}[{n}]", node) for n, node in enumerate(self._items(key)))

    def text_map(self, key: str) -> dict[str, str]:
        section = self.section(key)
        return {name: section.text(name) for name in section.names()}

    def choice(self, key: str, choices: Collection[str], default: str = "") -> str:
        word = self.text(key)
        if word and word not in choices:
            raise self.error(key, f'"{word[:60]}" is not known; {suggestion(word, choices)}')
        return word or default

    @overload
    def integer(self, key: str, *, least: int = 0, most: int = INT32) -> int | None: ...
    @overload
    def integer(self, key: str, default: int, *, least: int = 0, most: int = INT32) -> int: ...
    def integer(self, key: str, default: int | None = None, *, least: int = 0, most: int = INT32) -> int | None:
        node = self._take(key)
        return self._integer(key, node, least, most) if node else default

    def integers(self, key: str, *, least: int = 0, most: int = INT32) -> tuple[int, ...]:
        return tuple(self._integer(f"{key}[{n}]", node, least, most) for n, node in enumerate(self._items(key)))

    def flag(self, key: str, default: bool = False) -> bool:
        node = self._take(key)
        if node is None:
            return default
        if not isinstance(node.value, bool):
            raise self.error(key, f"expected true or false, found {_found(node)}")
        return node.value

    def section(self, key: str) -> "Fields":
        """Empty, with `given` false, if it is left out."""
        if key not in self._sections:
            self._sections[key] = Fields(self._take(key) or Node(self.line, None), self._path(key), self)
        return self._sections[key]

    def sections(self, key: str, most: int = INT32) -> list["Fields"]:
        found, items = [], self._items(key)
        if len(items) > most:
            raise self.error(key, f"has {len(items)} entries; the limit is {most}")
        for n, node in enumerate(items):
            name = f"{key}[{n}]"
            if name not in self._sections:
                self._sections[name] = Fields(node, self._path(name), self)
            found.append(self._sections[name])
        return found

    # Fields that are not honoured

    def accept(self, *keys: str, shape: Shape | None = None) -> None:
        """For fields that ask nothing of hanse, such as descriptions and what a server filled in."""
        for key in keys:
            node = self._take(key)
            if node is None or shape is None:
                continue
            for part in self.sections(key) if isinstance(node.value, list) else [self.section(key)]:
                for name, inner in shape.items():
                    part.accept(name, shape=inner)

    def asks(self, key: str, unless: Collection[object] = (), shape: Shape | None = None) -> bool:
        """Accepts the field, and says whether it holds something other than nothing or one of `unless`."""
        self.accept(key, shape=shape)
        value = self.raw(key)
        return value not in (None, "", [], {}) and value not in tuple(unless)

    def warn(self, key: str, why: str, unless: Collection[object] = (), shape: Shape | None = None) -> None:
        """Warns if the field asks for something. `unless` holds the values that describe what hanse does anyway."""
        if self.asks(key, unless, shape):
            self.note(key, f"ignored: {why}")

    def refuse(self, key: str, why: str, unless: Collection[object] = (), shape: Shape | None = None) -> None:
        if self.asks(key, unless, shape):
            self.reject(key, f"cannot be honoured: {why}")

    def reject(self, key: str, problem: str) -> None:
        """Raises, unless the field is left to a pod."""
        if not self._left:
            raise self.error(key, problem)
        self._left[-1].demands += 1

    @contextmanager
    def left_to_pod(self) -> Iterator[LeftToPod]:
        """Where pods can run, the warnings and refusals of this block are counted instead of given."""
        left = LeftToPod()
        if self.for_pods:
            self._left.append(left)
        try:
            yield left
        finally:
            self._left.clear()

    # Messages. An empty key means this mapping itself.

    def note(self, key: str, message: str) -> None:
        """A warning in the caller's own words."""
        if self._left:
            self._left[-1].wishes += 1
        else:
            self._warnings.append((self._line(key), self._say(key, message)))

    def error(self, key: str, problem: str) -> FieldError:
        return FieldError(Problem.INVALID, self._say(key, problem))

    @contextmanager
    def about(self, key: str) -> Iterator[None]:
        """Gives this field's path and line to a refusal that has none."""
        try:
            yield
        except FieldError:
            raise
        except HanseError as error:
            raise FieldError(error.problem, self._say(key, error.message)) from None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Those of the whole document, in the order of its lines."""
        return tuple(dict.fromkeys(text for _, text in sorted(self._warnings, key=lambda warning: warning[0])))

    def _take(self, key: str) -> Node | None:
        self._asked.add(key)
        return self._entries[key] if self.has(key) else None

    def _items(self, key: str) -> list[Node]:
        node = self._take(key)
        if node is None:
            return []
        if not isinstance(node.value, list):
            raise self.error(key, f"expected a list, found {_found(node)}")
        return node.value

    def _text(self, key: str, node: Node) -> str:
        if isinstance(node.value, dict | list):
            hint = '; quote text that holds ": "' if isinstance(node.value, dict) and len(node.value) == 1 else ""
            raise self.error(key, f"expected text, found {_found(node)}{hint}")
        if "\0" in node.spelling:
            raise self.error(key, "holds a NUL character")
        node.value = node.spelling  # so that the kept document says what was understood
        return node.spelling

    def _integer(self, key: str, node: Node, least: int, most: int) -> int:
        value = int(node.value) if isinstance(node.value, float) and node.value.is_integer() else node.value
        if not isinstance(value, int) or isinstance(value, bool):
            raise self.error(key, f"expected a whole number, found {_found(node)}")
        if node.spelling.lstrip("+-").isdigit() and value != int(node.spelling):
            raise self.error(key, f"YAML reads {node.spelling} as the octal number {value}; drop the leading zero")
        if not least <= value <= most:
            raise self.error(
                key, f"is {value}, but must be " + (f"at least {least}" if value < least else f"at most {most}")
            )
        return value

    def _path(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key[:100])))

    def _line(self, key: str) -> int:
        name, _, index = key.removesuffix("]").rpartition("[")
        if key not in self._entries and name in self._entries and index.isdigit():
            items = self._entries[name].value
            if isinstance(items, list):
                return items[int(index)].line
        return self._entries[key].line if key in self._entries else self.line

    def _say(self, key: str, message: str) -> str:
        return ": ".join(filter(None, (f"line {self._line(key)}", one_line(self._path(key)), one_line(message))))

    def _unknown(self) -> list[tuple["Fields", str]]:
        found = [(fields, key) for fields in self._all for key in fields._entries if key not in fields._asked]
        return sorted(found, key=lambda item: item[0]._line(item[1]))

    def _advice(self, key: str) -> str:
        if not closest(key, self._asked, 0.8):
            for near in filter(None, (self._parent, *self._sections.values())):
                if key in near._asked:
                    return f"it belongs under {near.path or 'the top level'}, so check its indentation"
        return suggestion(key, self._asked)


@contextmanager
def reading(document: Node, path: str = "", for_pods: bool = False) -> Iterator[Fields]:
    """On leaving, refuses the first field that nobody asked for."""
    root = Fields(document, path)
    root.for_pods = for_pods
    try:
        yield root
    except HanseError:
        # A misspelling often shows first as something else, such as a missing field. Name the cause.
        for fields, key in root._unknown()[:200]:
            missing = [name for name in fields._asked if name not in fields._entries]
            if meant := closest(key, missing, 0.85 if len(key) > 8 else 0.75):
                raise fields.error(key, f'unknown field; did you mean "{meant}"?') from None
        raise
    for fields, key in root._unknown():
        raise fields.error(key, f"unknown field; {fields._advice(key)}")


def _found(node: Node) -> str:
    if isinstance(node.value, dict | list):
        return "a mapping" if isinstance(node.value, dict) else "a list"
    return f'the text "{node.value[:40]}"' if isinstance(node.value, str) else node.spelling
