"""The site's routes for tables and sources. Rows and credentials pass only here, never through the hub."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hanse.api.requests import PREFIX, NoQuery, json_response, read_json, read_query
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.people import Role
from hanse.model.tables import (
    DEFAULT_SOURCE,
    AddedTable,
    Credentials,
    Layout,
    Source,
    Table,
    TableView,
)
from hanse.site.people.session import guarded
from hanse.site.tables.catalogue import Catalogue, reading
from hanse.tables.sources.storage import disk_faults_named

_SPARE_BYTES = 32 * 2**20  # an upload leaves this much, so that the stores can still record running jobs
_WRITE_BYTES = 2**20


class AddQuery(NoQuery, frozen=True):
    source: str = DEFAULT_SOURCE
    uri: str = ""
    replace: bool = False
    format: Literal["csv", "parquet", "orc", "xlsx"] | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: Literal["double", "single", "backslash", "none"] | None = None
    header_line: int | None = None
    short_rows: bool = False
    sheet: str | None = None


class NewSource(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["folder", "s3", "postgresql", "mysql"]
    url: str
    endpoint: str = ""
    region: str = ""
    tls: Literal["verify", "require", "off"] | None = None
    ca_file: str = ""
    user: str = ""
    password: str = ""
    replace: bool = False


class _Download(StreamingResponse):
    """Clears its snapshot away however the transfer ends."""

    def __init__(self, content: AsyncIterator[bytes], media_type: str, cleanup: ExitStack) -> None:
        super().__init__(content, media_type=media_type, headers={"X-Content-Type-Options": "nosniff"})
        self._cleanup = cleanup

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.to_thread(self._cleanup.close)


def table_routes(catalogue: Catalogue) -> list[Route]:
    async def list_tables(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"tables": [TableView.of(table) for table in await asyncio.to_thread(catalogue.all)]})

    async def get_table(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response(TableView.of(catalogue.get(request.path_params["name"])))

    def described(request: Request) -> tuple[Table, bool]:
        q = read_query(request, AddQuery)
        layout = Layout(q.format, q.encoding, q.separator, q.header_line, q.sheet, q.quoting, q.short_rows)
        table = Table(catalogue.domain, request.path_params["name"], q.uri, q.source, layout)
        catalogue.check_new(table, q.replace)
        return table, q.replace

    @guarded(Role.SUBMITTER, "table.register")
    async def register(request: Request) -> Response:
        table, replace = described(request)
        if not table.uri:
            raise invalid("say with ?uri= where in its source the table is, or send a file to its /content")
        table, found = await catalogue.add(table, None, replace)
        return json_response(AddedTable(TableView.of(table), found), 201)

    @guarded(Role.SUBMITTER, "table.write")
    async def upload(request: Request) -> Response:
        table, replace = described(request)
        cleanup = ExitStack()
        try:
            file = cleanup.enter_context(catalogue.scratch()) / "upload"
            with disk_faults_named(f"table {table.name} cannot be stored"):
                await _receive(request, file)
            table, found = await catalogue.add(table, file, replace)
        finally:
            await asyncio.to_thread(cleanup.close)
        return json_response(AddedTable(TableView.of(table), found), 201)

    @guarded(Role.SUBMITTER, "table.read")
    async def download(request: Request) -> Response:
        read_query(request, NoQuery)
        table = catalogue.get(request.path_params["name"])
        with ExitStack() as cleanup:
            path, layout = await catalogue.stage(table.name, cleanup.enter_context(catalogue.scratch()))
            if table.kind != "table":
                return _Download(_in_thread(_as_is(path)), "application/octet-stream", cleanup.pop_all())
            blocks = await asyncio.to_thread(_as_csv, table.name, path, layout)
            return _Download(_in_thread(blocks), "text/csv; charset=utf-8", cleanup.pop_all())

    @guarded(Role.SUBMITTER, "table.delete")
    async def delete_table(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"content_removed": await catalogue.delete(request.path_params["name"])})

    async def list_sources(request: Request) -> Response:
        read_query(request, NoQuery)
        return json_response({"sources": catalogue.sources.all()})

    @guarded(Role.ADMIN, "source.add")
    async def add_source(request: Request) -> Response:
        read_query(request, NoQuery)
        new = await read_json(request, NewSource)
        source = Source(request.path_params["name"], new.kind, new.url, new.endpoint, new.region, new.tls, new.ca_file)
        await asyncio.to_thread(catalogue.sources.add, source, Credentials(new.user, new.password), new.replace)
        return json_response(source, 201)

    @guarded(Role.ADMIN, "source.delete")
    async def delete_source(request: Request) -> Response:
        read_query(request, NoQuery)
        await asyncio.to_thread(catalogue.delete_source, request.path_params["name"])
        return json_response({})

    return [
        Route(f"{PREFIX}/tables", list_tables),
        Route(f"{PREFIX}/tables/{{name}}", get_table),
        Route(f"{PREFIX}/tables/{{name}}", register, methods=["PUT"]),
        Route(f"{PREFIX}/tables/{{name}}", delete_table, methods=["DELETE"]),
        Route(f"{PREFIX}/tables/{{name}}/content", download),
        Route(f"{PREFIX}/tables/{{name}}/content", upload, methods=["PUT"]),
        Route(f"{PREFIX}/sources", list_sources),
        Route(f"{PREFIX}/sources/{{name}}", add_source, methods=["PUT"]),
        Route(f"{PREFIX}/sources/{{name}}", delete_source, methods=["DELETE"]),
    ]


async def _receive(request: Request, path: Path) -> None:
    def check_room(size: int) -> None:
        if size > (free := shutil.disk_usage(path.parent).free) - _SPARE_BYTES:
            fault = f"the site's disk is too full for this file ({free >> 20} MiB free); free some room and try again"
            raise HanseError(Problem.DISK_FULL, fault)

    def write(block: bytearray) -> None:
        check_room(len(block))
        with path.open("ab") as file:
            file.write(block)

    declared = request.headers.get("content-length", "")
    check_room(int(declared) if declared.isdecimal() else 0)
    block = bytearray()
    async for chunk in request.stream():
        block += chunk
        if len(block) >= _WRITE_BYTES:
            await asyncio.to_thread(write, block)
            block = bytearray()
    await asyncio.to_thread(write, block)


def _as_csv(name: str, path: Path, layout: Layout) -> Iterator[bytes]:
    from hanse.tables.isolation import is_text, survey_safely
    from hanse.tables.reader import open_table
    from hanse.tables.writer import csv_blocks

    # Once the answer has begun, a fault could only cut it short. So it is looked for first.
    with disk_faults_named(f"table {name} cannot be read"), reading(name):
        if is_text(path):
            for _ in open_table(path, layout).batches([]):
                pass
        else:
            survey_safely(path, layout)
        table = open_table(path, layout)
    return csv_blocks(table.columns, table.batches())


def _as_is(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_WRITE_BYTES):
            yield block


async def _in_thread(blocks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (block := await asyncio.to_thread(next, blocks, None)) is not None:
        yield block
