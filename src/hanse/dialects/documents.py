"""Turns the bytes of a YAML or JSON file into trees that remember their lines, and plain data into such a file."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hanse.model import limits
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.reasons import one_line

DEPTH = 64
VALUES = 200_000  # in a file, counting an alias as what it stands for

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ODD_SPACES = "it is laid out with non-breaking or wide spaces; use plain ones"
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_ESCAPED_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")  # besides those that JSON escapes
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9_]{0,30}|0[0-7]{1,20}|0o[0-7]{1,20}|0x[0-9a-fA-F]{1,16})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?")
# Kubernetes reads YAML 1.1.
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "true yes on y"), (False, "false no off n"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}


class Unquoted(str):
    """A scalar such as `no` or `1.10`, which is text or not by the field that it stands in."""


@dataclass(slots=True)
class Node:
    """A scalar keeps its spelling, so that `no` or `1.10` stays itself where text is expected."""

    line: int  # of its key, if it has one
    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    spelling: str = ""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def as_written(self) -> Any:
        """As `plain`, for a document that is yet to be translated: `dump` gives each scalar its spelling again."""
        if isinstance(self.value, dict):
            return {key: node.as_written() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.as_written() for node in self.value]
        is_plain = self.value is None or isinstance(self.value, str) or json.dumps(self.value) == self.spelling
        return self.value if is_plain else Unquoted(self.spelling)


def load(content: bytes) -> list[Node]:
    """The file's documents, without the empty ones."""
    if len(content) > limits.BODY_BYTES:
        raise HanseError(Problem.TOO_LARGE, f"the file is over the limit of {limits.BODY_BYTES // 2**20} MiB")
    text = _decode(content)
    builder = _Builder()
    if _is_json(text):
        _feed_json(text, builder)
    else:
        _feed_yaml(text, builder)
    return [document for document in builder.documents if document.value is not None]


def dump(value: object) -> str:
    """As `load` reads it back. It is JSON unless it holds something `Unquoted`, and YAML in any case."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dump(key)}: {dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(dump, value)) + "]"
    if isinstance(value, Unquoted):
        return value
    return _ESCAPED_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _at(line: int, problem: str) -> HanseError:
    return invalid(one_line(f"line {line}: {problem}"))


def _decode(content: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and content[:2].count(0) == 1:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise _at(line, f"this is not {encoding.upper()} text; save the file as UTF-8") from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves a byte order mark at the start of each.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a\x00")
    if found := _CONTROL.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise _at(line, f"the control character U+{ord(found[0]):04X} cannot be in YAML or JSON text")
    return text


def _resolve(spelling: str) -> str | int | float | bool | None:
    if spelling in _WORDS:
        return _WORDS[spelling]
    if _INTEGER.fullmatch(spelling):
        digits = spelling.replace("_", "")
        return int(digits, 8 if re.match("[-+]?0[0-7]", digits) else 0)
    if _FLOAT.fullmatch(spelling) and math.isfinite(float(spelling)):
        return float(spelling)
    return spelling


class _Builder:
    """Builds without recursion and counts as it goes, so a hostile file is refused before it costs anything."""

    def __init__(self) -> None:
        self.documents: list[Node] = []
        self.anchors: dict[str, Node] = {}
        self._open: list[tuple[Node, str | None]] = []
        self._keys: list[Node | None] = []  # for each open container, the key that waits for its value
        self._values = 0
        self._characters = 0

    def scalar(self, line: int, spelling: str, bare: bool, anchor: str | None = None) -> None:
        node = Node(line, _resolve(spelling) if bare else spelling, spelling)
        self._count(node.line, spelling, len(self._open))
        self._add(node, anchor)

    def begin(self, node: Node, anchor: str | None = None) -> None:
        self._count(node.line, "", len(self._open))
        self._open.append((node, anchor))
        self._keys.append(None)

    def end(self) -> None:
        node, anchor = self._open.pop()
        self._keys.pop()
        if isinstance(node.value, dict) and (merged := node.value.pop("<<", None)):
            for source in merged.value if isinstance(merged.value, list) else [merged]:
                if not isinstance(source.value, dict):
                    raise _at(merged.line, '"<<" can merge only mappings')
                node.value = source.value | node.value
        self._add(node, anchor)

    def alias(self, line: int, anchor: str) -> None:
        if anchor not in self.anchors:
            raise _at(line, f"*{anchor} is an alias, but no anchor &{anchor} ends before it; quote it if it is text")
        self._add(self._copy(line, self.anchors[anchor], len(self._open)), None)

    def _copy(self, line: int, node: Node, depth: int) -> Node:
        self._count(line, node.spelling, depth)
        if isinstance(node.value, dict):
            self._characters += sum(map(len, node.value))
            return Node(node.line, {key: self._copy(line, child, depth + 1) for key, child in node.value.items()})
        if isinstance(node.value, list):
            return Node(node.line, [self._copy(line, child, depth + 1) for child in node.value])
        return Node(node.line, node.value, node.spelling)

    def _count(self, line: int, spelling: str, depth: int) -> None:
        self._values += 1
        self._characters += len(spelling)
        if depth > DEPTH:
            raise _too_deep(f"line {line}: ")
        if self._values > VALUES or self._characters > limits.BODY_BYTES:
            limit = f"{VALUES:,} keys and values" if self._values > VALUES else f"{limits.BODY_BYTES // 2**20} MiB"
            what = "with its aliases the file" if self.anchors else "the file"
            raise HanseError(Problem.TOO_LARGE, f"line {line}: {what} is over the limit of {limit}")

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self.anchors[anchor] = node
        parent = self._open[-1][0].value if self._open else self.documents
        if not isinstance(parent, dict):
            assert isinstance(parent, list)
            parent.append(node)
        elif key := self._keys[-1]:
            if key.spelling in parent:
                raise _at(key.line, f'"{key.spelling}" is given twice; first on line {parent[key.spelling].line}')
            node.line = key.line
            parent[key.spelling] = node
            self._keys[-1] = None
        elif isinstance(node.value, dict | list):
            raise _at(node.line, "a key must be text; if {{ … }} is a placeholder, fill it in or quote it")
        else:
            self._keys[-1] = node


def _too_deep(where: str) -> HanseError:
    return HanseError(Problem.TOO_LARGE, f"{where}the file is nested deeper than the limit of {DEPTH} levels")


def _is_json(text: str) -> bool:
    """One value or several in a row. JSON is not quite YAML: tabs, surrogate pairs and long keys differ."""
    decoder, blank = json.JSONDecoder(), re.compile(r"\s*")
    position = len(text) - len(text.lstrip())
    for _ in range(VALUES):
        if not text.startswith(("{", "["), position):
            return position == len(text)
        try:
            _, position = decoder.raw_decode(text, position)
        except RecursionError:
            raise _too_deep("") from None
        except ValueError:
            return False
        gap = blank.match(text, position)
        position = gap.end() if gap else position
    return True


def _feed_json(text: str, builder: _Builder) -> None:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.begin(Node(line, {} if token == "{" else []))
        elif token in ("}", "]"):
            builder.end()
        elif token.startswith('"'):
            spelling = json.loads(token)
            if not spelling.isascii() and re.search("[\ud800-\udfff]", spelling):
                raise _at(line, "a string holds half of a surrogate pair")
            builder.scalar(line, spelling, bare=False)
        else:
            builder.scalar(line, token, bare=True)


def _feed_yaml(text: str, builder: _Builder) -> None:
    import yaml

    for event in _events(text):
        line = event.start_mark.line + 1
        tag = (getattr(event, "tag", None) or "").replace("tag:yaml.org,2002:", "!!")
        if tag not in ("", "!", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"):
            raise _at(line, f"the YAML tag {tag} is not supported; quote it if it is text")
        if isinstance(event, yaml.ScalarEvent):
            bare = tag not in ("!", "!!str") if tag else not event.style
            if bare and event.value.startswith(("\xa0", "\u3000")):
                raise _at(line, _ODD_SPACES)
            builder.scalar(line, event.value, bare, event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            builder.begin(Node(line, {} if isinstance(event, yaml.MappingStartEvent) else []), event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            builder.end()
        elif isinstance(event, yaml.AliasEvent):
            builder.alias(line, event.anchor or "")


def _events(text: str) -> Iterator[Any]:
    import yaml

    try:
        yield from yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # newer parsers look ahead, and stop by themselves
            raise _too_deep("") from None
        line = error.problem_mark.line if error.problem_mark else 0
        began = error.context_mark.line if error.context_mark else line
        for number, row in enumerate(text.split("\n", line + 1)[max(line - 1, 0) : line + 1], max(line - 1, 0) + 1):
            if re.match(r" *\t\s*\S", row):
                raise _at(number, "it is indented with a tab, and YAML allows only spaces") from None
            if re.search("^ *[\xa0\u3000]|[-:][\xa0\u3000]", row):
                raise _at(number, _ODD_SPACES) from None
            if row.startswith("```"):
                raise _at(number, "this is a Markdown fence; keep only what is inside it") from None
        if text.lstrip().startswith(("{", "[", "/")) and (comment := re.search(r"^[ \t]*/[/*]", text, re.MULTILINE)):
            raise _at(text.count("\n", 0, comment.start()) + 1, "JSON has no comments; remove this one") from None
        context = f" ({error.context} that began on line {began + 1})" if error.context and began != line else ""
        raise _at(line + 1, f"this is not valid YAML or JSON: {error.problem}{context}") from None
    except yaml.YAMLError as error:
        raise invalid(one_line(f"this is not valid YAML or JSON: {error}")) from None
