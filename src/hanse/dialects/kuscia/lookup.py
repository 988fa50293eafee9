"""Paths into variables that hold JSON, for the `{{{.NAME.field[key=value]}}}` form of a config template."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal

_STEP = re.compile(r"([^.\[]+)(?:\[([^\]]*)\])?")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class Lookup:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self._parsed: dict[str, object] = {}

    def text(self, path: str) -> str:
        """A string as it is, anything else as JSON, and nothing where the path leads nowhere."""
        found = self._find(path)
        return "" if found is None else _as_text(found)

    def _find(self, path: str) -> object:
        value: object = None
        for position, (name, selector) in enumerate(_STEP.findall(path)):
            value = self._variable(name) if position == 0 else value.get(name) if isinstance(value, dict) else None
            if selector:
                value = self._select(value, selector) if isinstance(value, list) else None
        return value

    def _variable(self, name: str) -> object:
        if name not in self._parsed:
            text = self._values.get(name)
            try:
                parsed = json.loads(text or "", parse_float=Decimal)
            except (ValueError, ArithmeticError, RecursionError):
                parsed = None
            self._parsed[name] = parsed if isinstance(parsed, dict | list) else text
        return self._parsed[name]

    def _select(self, items: list[object], selector: str) -> object:
        """By a field's value, by position, or by the position that another path gives."""
        key, is_filter, wanted = selector.partition("=")
        if is_filter:
            fitting = (item for item in items if isinstance(item, dict) and item.get(key) is not None)
            return next((item for item in fitting if _as_text(item[key]) == wanted), None)
        try:
            return items[int(self.text(selector) if "." in selector else selector)]
        except (ValueError, IndexError):
            return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else _as_go_json(value)


def _as_go_json(value: object) -> str:
    """As Go's json.Marshal spells it: compact, keys sorted, HTML escaped, no exponent on everyday numbers."""
    match value:
        case dict():
            return "{" + ",".join(f"{_as_go_json(key)}:{_as_go_json(value[key])}" for key in sorted(value)) + "}"
        case list():
            return "[" + ",".join(map(_as_go_json, value)) + "]"
        case Decimal():
            return format(value.normalize(), "f") if -7 < value.adjusted() < 21 else format(value, "e")
        case _:
            return json.dumps(value, ensure_ascii=False).translate(_GO_ESCAPES)
