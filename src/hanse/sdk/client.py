"""The asynchronous client, on which the blocking one is built."""

import inspect
import os
import secrets
import warnings
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, cast

import msgspec

from hanse.api.paths import segment
from hanse.dialects.scql.codes import problem_of
from hanse.model.calls import Applied, JobPage
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.graphs import Step
from hanse.model.limits import BODY_BYTES
from hanse.model.names import qualified
from hanse.model.people import Me
from hanse.model.tables import AddedTable, TableView
from hanse.model.views import JobView, Phase
from hanse.sdk.connecting import find_server
from hanse.sdk.failures import HanseWarning
from hanse.sdk.jobs import AsyncJob, Event, changes
from hanse.sdk.options import ConnectOptions, GraphOptions, LayoutOptions, PsiOptions, RunOptions, StrPath
from hanse.sdk.retries import Retrying
from hanse.sdk.transport import Request, Transport

if TYPE_CHECKING:
    import pyarrow as pa

Manifests = str | bytes | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Keys = Mapping[str, str | Sequence[str]]  # "domain/table" -> its key column, or several


class _Results(msgspec.Struct):
    applied: list[Applied]
    jobs: list[str] = []


class _Tables(msgspec.Struct):
    tables: list[TableView]


class AsyncClient:
    """Acts for one domain, at its site. Without arguments it finds that as the command line does.

    While the site or the hub is away, whatever is safe to repeat is tried again for `patience` seconds.
    """

    _blocking: ClassVar[bool] = False

    def __init__(self, domain: str | None = None, *, patience: float = 60, **options: Unpack[ConnectOptions]) -> None:
        server, self._domain = find_server(domain, **options)
        self._transport = Transport(server, blocking=self._blocking)
        self._retrying = Retrying(self._transport, patience)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    # Submitting

    async def run(self, command: Sequence[str | StrPath], **options: Unpack[RunOptions]) -> AsyncJob:
        """Submits a program with its arguments. No shell reads them."""
        if isinstance(command, str):
            raise invalid('a command is a list, such as ["echo", "hello"] or ["sh", "-c", "…"]')
        return await self._submit("/jobs", {"command": command, **options})

    async def run_graph(self, steps: Sequence[Step], **options: Unpack[GraphOptions]) -> AsyncJob:
        """Submits steps as one job. Each starts when those that it comes `after` have succeeded."""
        return await self._submit("/graph", {"steps": steps, **options})

    async def run_psi(self, tables: Keys, output: str, **options: Unpack[PsiOptions]) -> AsyncJob:
        """Submits an intersection. Each receiver gets its own matched rows as its table `output`."""
        sides = []
        for name, keys in tables.items():
            domain, slash, table = name.partition("/")
            if not slash:
                raise invalid(f"{name!r} is not DOMAIN/TABLE")
            sides.append({"domain": domain, "table": table, "keys": [keys] if isinstance(keys, str) else keys})
        return await self._submit("/psi", {"tables": sides, "output": output, **options})

    async def _submit(self, path: str, fields: dict[str, Any]) -> AsyncJob:
        key = _key(fields.pop("key", None))
        applied = await self._retrying.call(Request("POST", path, body=_json(fields), key=key), Applied)
        _warn(applied.warnings)
        return self.job(applied.name)

    async def apply(self, manifests: Manifests, *, key: str | None = None) -> list[Applied]:
        """Applies a file (a Path), its text, or documents as mappings."""
        return (await self._apply(manifests, key, one_job=False)).applied

    async def submit(self, manifests: Manifests, *, key: str | None = None) -> AsyncJob:
        """As `apply`, for manifests among which there is exactly one job."""
        return self.job((await self._apply(manifests, key, one_job=True)).jobs[0])

    async def _apply(self, manifests: Manifests, key: str | None, one_job: bool) -> _Results:
        content = await self._transport.compute(lambda: _content(manifests))
        request = Request("POST", "/apply", {"one_job": 1 if one_job else None}, content, _key(key))
        results = await self._retrying.call(request, _Results)
        _warn([f"{each.kind} {each.name}: {warning}" for each in results.applied for warning in each.warnings])
        return results

    # Jobs

    def job(self, name: str | JobView) -> AsyncJob:
        """By `NAME` or `NAMESPACE/NAME`, or by a state that `jobs` or `watch` gave. It asks nothing yet."""
        return AsyncJob(self._retrying, name if isinstance(name, str) else qualified(name.namespace, name.name))

    async def jobs(self, *, phase: Phase | str | None = None, namespace: str | None = None) -> AsyncGenerator[JobView]:
        """Newest first."""
        query: dict[str, str | float | None] = {"phase": phase and str(phase), "namespace": namespace}
        while True:
            page = await self._retrying.call(Request("GET", "/jobs", query), JobPage)
            for job in page.jobs:
                yield job
            if page.next is None:
                return
            query["before"] = page.next

    async def watch(self, *, existing: bool = True) -> AsyncGenerator[Event]:
        """Every job as "added" if `existing`, and then each change, without end.

        It begins when it is first read. After a broken connection a change may come twice.
        """
        async with aclosing(changes(self._retrying, "" if existing else "now")) as events:
            async for event in events:
                if event:
                    yield event

    # Tables

    async def tables(self) -> list[TableView]:
        return (await self._retrying.call(Request("GET", "/tables"), _Tables)).tables

    async def add_table(
        self, name: str, data: StrPath | object, *, replace: bool = False, **options: Unpack[LayoutOptions]
    ) -> TableView:
        """From a file, a pandas DataFrame, an Arrow table, a mapping of columns, or a list of rows as mappings."""
        from hanse.sdk import arrow

        body: Path | bytes
        if isinstance(data, str | os.PathLike):
            body = _file(data)
        else:
            body = await self._transport.compute(lambda: arrow.to_parquet(data))
        query = {"replace": replace, **cast(Any, options)}
        request = Request("PUT", f"/tables/{segment(name)}/content", query, body, silence=None)
        added = await self._transport.call(request, AddedTable)
        _warn(added.found.warnings)
        return added.table

    async def table(self, name: str, *, types: Mapping[str, Any] | None = None) -> "pa.Table":
        """Its columns are text, except those that `types` gives an Arrow type, such as "int64"."""
        from hanse.sdk import arrow

        content = await self._retrying.read(Request("GET", f"/tables/{segment(name)}/content", silence=None))
        return await self._transport.compute(lambda: arrow.from_csv(content, types or {}))

    async def delete_table(self, name: str) -> None:
        await self._transport.read(Request("DELETE", f"/tables/{segment(name)}"))

    # Joint computations

    async def psi(
        self,
        tables: Keys,
        output: str,
        *,
        timeout: float | None = None,
        types: Mapping[str, Any] | None = None,
        **options: Unpack[PsiOptions],
    ) -> "pa.Table":
        """Intersects, waits, and returns this domain's matched rows."""
        self._domain = self._domain or (await self._retrying.call(Request("GET", "/me"), Me)).domain
        if self._domain not in (options.get("receivers") or [name.partition("/")[0] for name in tables]):
            raise invalid(f"{self._domain} would get no rows; `run_psi` submits without reading any")
        await (await self.run_psi(tables, output, **options)).wait(timeout)
        return await self.table(output, types=types)

    async def sql(self, query: str, *, project: str | None = None) -> "pa.Table":
        """Runs a joint query. `project` may be left out if there is only one that is not archived."""
        from hanse.sdk import arrow

        if project is None:
            found = [p["project_id"] for p in (await self._broker("project/list"))["projects"] if not p["archived"]]
            if len(found) != 1:
                raise invalid(f"name the project (there are: {', '.join(found) or 'none'})")
            project = found[0]
        result = (await self._broker("query", project_id=project, query=query))["result"]
        _warn([warning["reason"] for warning in result["warnings"]])
        return await self._transport.compute(lambda: arrow.from_tensors(result["out_columns"]))

    async def _broker(self, route: str, **fields: str) -> dict[str, Any]:
        request = Request("POST", f"/sql/{route}", body=_json(fields), silence=None)
        answer = await self._transport.call(request, dict[str, Any])
        if code := answer["status"]["code"]:
            raise HanseError(problem_of(code), answer["status"]["message"])
        return answer


def _key(given: str | None) -> str:
    if given is not None and not (given and given.isascii() and given.isprintable() and given == given.strip()):
        raise invalid("a key is printable ASCII, and is not empty")
    return given or secrets.token_hex(16)


def _json(value: object) -> bytes:
    def plain(item: object) -> object:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, Mapping | Sequence):
            return dict(item) if isinstance(item, Mapping) else list(item)
        raise invalid(f"a {type(item).__name__} cannot be sent as JSON")

    try:
        return msgspec.json.encode(value, enc_hook=plain)
    except (UnicodeError, TypeError) as error:
        raise invalid(f"the request cannot be sent as JSON: {error}") from None


def _file(name: StrPath) -> Path:
    if not (path := Path(name).expanduser()).exists() or path.is_dir():
        raise HanseError(Problem.NOT_FOUND, f"{path} is not a file")
    return path


def _content(manifests: Manifests) -> bytes:
    if isinstance(manifests, os.PathLike):
        with _file(manifests).open("rb") as file:
            return file.read(BODY_BYTES + 1)  # enough to be refused
    if isinstance(manifests, str):
        if "\n" not in manifests and manifests.endswith((".yaml", ".yml", ".json")):
            return _content(Path(manifests))
        return manifests.encode(errors="replace")
    if isinstance(manifests, bytes):
        return manifests
    return _json(manifests if isinstance(manifests, Mapping) else {"kind": "List", "items": manifests})


def _warn(texts: Sequence[str]) -> None:
    """At the caller's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("hanse.sdk."):
        level, frame = level + 1, frame.f_back
    for text in texts:
        warnings.warn(text, HanseWarning, stacklevel=level)
