"""A domain's tables and the sources that hold them."""

from typing import Literal

from msgspec.structs import replace

from hanse.model.record import Record

DEFAULT_SOURCE = "default-data-source"


class Column(Record, frozen=True):
    name: str
    type: str = "str"
    comment: str = ""
    nullable: bool = True


class Layout(Record, frozen=True):
    """How a file is to be read. What is None is detected."""

    format: Literal["csv", "parquet", "orc", "xlsx"] | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None  # counted from 1; 0: there is no header
    sheet: str | None = None
    quoting: Literal["double", "single", "backslash", "none"] | None = None
    short_rows: bool = False  # a row that ends early is filled with nulls, not refused
    verbatim: bool = False  # a program wrote it: rows of nulls, and rows that equal the header, are rows too


class Findings(Record, frozen=True, omit_defaults=False):
    """What reading a table from end to end showed."""

    layout: Layout
    columns: tuple[str, ...]
    rows: int
    warnings: tuple[str, ...]


class Source(Record, frozen=True, omit_defaults=False):
    """Where tables are kept. This much of it may be shown; its credentials never are."""

    name: str
    kind: Literal["folder", "s3", "postgresql", "mysql"]
    url: str  # a folder's path, s3://bucket/prefix, postgresql://host:port/database or mysql://host:port/database
    endpoint: str = ""  # of an S3 server
    region: str = ""
    tls: Literal["verify", "require", "off"] | None = None  # of a database. None: off on loopback, else verify
    ca_file: str = ""  # at the site


class Credentials(Record, frozen=True):
    user: str = ""  # or an access key's id
    password: str = ""  # or its secret

    def __repr__(self) -> str:
        return "Credentials(…)"


class Table(Record, frozen=True):
    domain: str
    name: str
    uri: str  # within its source
    source: str = DEFAULT_SOURCE
    layout: Layout = Layout()
    columns: tuple[Column, ...] = ()
    kind: str = "table"  # or a model, a report, ...
    title: str = ""
    vendor: str = ""
    attributes: dict[str, str] = {}
    written_by: str = ""  # the job whose output it is
    written_in: str = ""  # that job's id, since a later job may take its name


class Description(Record, frozen=True):
    """What an app says of one of its outputs."""

    kind: str = "table"
    title: str = ""
    vendor: str = ""
    columns: tuple[Column, ...] = ()
    attributes: dict[str, str] = {}
    has_content: bool = True  # else the description is all there is of it, as with a report

    @property
    def has_rows(self) -> bool:
        return self.has_content and self.kind == "table"

    def of(self, table: Table) -> Table:
        columns, attributes = self.columns or table.columns, self.attributes
        return replace(
            table, kind=self.kind, title=self.title, vendor=self.vendor, columns=columns, attributes=attributes
        )


class TableView(Record, frozen=True, omit_defaults=False):
    """A table in the native API."""

    name: str
    source: str
    uri: str
    kind: str
    columns: tuple[str, ...]
    written_by: str | None

    @classmethod
    def of(cls, table: Table) -> "TableView":
        columns = tuple(column.name for column in table.columns)
        return cls(table.name, table.source, table.uri, table.kind, columns, table.written_by or None)


class AddedTable(Record, frozen=True):
    table: TableView
    found: Findings


class StagedInput(Record, frozen=True, omit_defaults=False):
    name: str
    domains: tuple[str, ...]
    path: str | None = None  # None for another party's table
    layout: Layout = Layout()


class StagedOutput(Record, frozen=True, omit_defaults=False):
    name: str
    path: str  # write here. It becomes the table once the whole task has succeeded


class TaskTables(Record, frozen=True, omit_defaults=False):
    """The JSON file that $HANSE_TABLES names: all inputs in the spec's order, and this party's outputs."""

    inputs: tuple[StagedInput, ...]
    outputs: tuple[StagedOutput, ...]
    version: int = 1
