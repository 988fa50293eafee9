"""A query with all that is needed to plan it: a project's tables, views and grants as one party knows them."""

import re
from enum import IntEnum, StrEnum

from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.record import Record

GROUP_THRESHOLD = 4
QUERY_CHARS = 2**16  # of a query or a view


class Level(IntEnum):
    """The levels of SCQL's column control list, with its numbers."""

    UNKNOWN = 0
    PLAINTEXT = 1
    ENCRYPTED_ONLY = 2
    PLAINTEXT_AFTER_JOIN = 3
    PLAINTEXT_AFTER_GROUP_BY = 4
    PLAINTEXT_AFTER_COMPARE = 5
    PLAINTEXT_AFTER_AGGREGATE = 6
    PLAINTEXT_AS_JOIN_PAYLOAD = 7
    REVEAL_RANK = 8


class Type(StrEnum):
    BOOL = "bool"
    INT = "int"  # 64 bits
    FLOAT = "double"
    STRING = "string"
    DATETIME = "datetime"  # to the microsecond. A value with a zone is turned into UTC


_SPELLINGS = {
    Type.BOOL: "bool boolean",
    Type.INT: "int integer long bigint smallint tinyint int8 int16 int32 int64 uint8 uint16 uint32 uint64",
    Type.FLOAT: "float double real decimal numeric float32 float64",
    Type.STRING: "string str text varchar char",
    Type.DATETIME: "datetime timestamp date",
}
_TYPES = {spelling: type for type, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def column_type(declared: str) -> Type:
    found = _TYPES.get(re.sub(r"\([\d, ]*\)$", "", declared.strip().lower()))
    if found is None:
        raise invalid(f'there is no column type "{declared[:40]}"; use int, double, string, bool or datetime')
    return found


class SqlColumn(Record, frozen=True):
    name: str
    type: str  # as declared: see `column_type`


class SqlTable(Record, frozen=True):
    name: str  # in queries
    owner: str
    source: str  # the table at the owner's site
    columns: tuple[SqlColumn, ...]


class SqlView(Record, frozen=True):
    name: str
    text: str  # a SELECT


class Grant(Record, frozen=True):
    """With none, a column is PLAINTEXT for its owner and UNKNOWN for everyone else."""

    table: str
    column: str
    party: str
    level: Level


class Query(Record, frozen=True):
    """Names of tables, views and columns match whatever their case."""

    text: str
    issuer: str
    tables: tuple[SqlTable, ...]
    grants: tuple[Grant, ...] = ()
    views: tuple[SqlView, ...] = ()
    project: str = ""  # may qualify a table's name
    group_threshold: int = GROUP_THRESHOLD
    now: int = 0  # NOW(), in seconds since 1970. The issuer's clock, so that all parties use the same


class MissingGrant(Record, frozen=True):
    owner: str
    grant: Grant
    present: Level

    def __str__(self) -> str:
        grant = self.grant
        has = "it has no grant" if self.present == Level.UNKNOWN else f"it has {self.present.name}"
        return f"{self.owner} must grant {grant.party} {grant.level.name} on {grant.table}.{grant.column} ({has})"


class NotGranted(HanseError):
    """With the `missing` grants, the query would pass."""

    def __init__(self, why: str, missing: tuple[MissingGrant, ...]) -> None:
        super().__init__(Problem.FORBIDDEN, f"{why}. Missing grants: {'; '.join(map(str, missing))}")
        self.missing = missing


class BadSyntax(HanseError):
    def __init__(self, detail: str) -> None:
        super().__init__(Problem.INVALID, f"the query has a syntax error{detail}")


class Unsupported(HanseError):
    def __init__(self, what: str, instead: str = "") -> None:
        super().__init__(Problem.INVALID, f"{what} is not supported{f'; {instead}' if instead else ''}")


def check_text(text: str) -> str:
    """Of a query or a view, before it is parsed or stored."""
    if len(text) > QUERY_CHARS:
        raise HanseError(Problem.TOO_LARGE, f"the query has {len(text):,} characters; the limit is {QUERY_CHARS:,}")
    if not text.strip():
        raise invalid("the query is empty")
    return text
