"""A domain's tables and the sources that hold them."""

from typing import Literal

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
    header_line: int | None = None  # counted from 1
    sheet: str | None = None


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
