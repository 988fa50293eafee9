"""The blocking client. Each method is that of the asynchronous one, which documents it."""

from collections.abc import AsyncGenerator, Coroutine, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from hanse.model.calls import Applied
from hanse.model.errors import HanseError
from hanse.model.graphs import Step
from hanse.model.tables import TableView
from hanse.model.views import JobView, Phase, Why
from hanse.sdk.client import AsyncClient, Keys, Manifests
from hanse.sdk.jobs import AsyncJob, Event
from hanse.sdk.options import ConnectOptions, GraphOptions, LayoutOptions, LogOptions, PsiOptions, RunOptions, StrPath

if TYPE_CHECKING:
    import pyarrow as pa


T = TypeVar("T")


def _finish(operation: Coroutine[Any, Any, T]) -> T:
    """Runs an operation of the blocking transport. That takes no event loop, so it also works inside one."""
    try:
        operation.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    except HanseError as error:
        raise error.with_traceback(None) from None  # its message is the cause; the SDK's own frames would bury it
    operation.close()
    raise AssertionError("an operation of the blocking transport was suspended")


def _iterate(items: AsyncGenerator[T]) -> Iterator[T]:
    async def advance() -> T:
        return await anext(items)

    async def close() -> None:
        await items.aclose()

    try:
        while True:
            try:
                item = _finish(advance())
            except StopAsyncIteration:
                return
            yield item
    finally:
        _finish(close())


class _Blocking(AsyncClient):
    _blocking = True


class Job:
    """The job that has this name, which may be `namespace/name`. A client makes it."""

    def __init__(self, job: AsyncJob) -> None:
        self.name = job.name
        self._job = job

    def __repr__(self) -> str:
        return f"Job({self.name!r})"

    def status(self) -> JobView:
        return _finish(self._job.status())

    def why(self) -> Why:
        return _finish(self._job.why())

    def wait(self, timeout: float | None = None, *, check: bool = True) -> JobView:
        return _finish(self._job.wait(timeout, check=check))

    def watch(self) -> Iterator[JobView]:
        return _iterate(self._job.watch())

    def logs(self, **options: Unpack[LogOptions]) -> str:
        return _finish(self._job.logs(**options))

    def follow_logs(self, **options: Unpack[LogOptions]) -> Iterator[str]:
        return _iterate(self._job.follow_logs(**options))

    def approve(self, note: str = "") -> JobView:
        return _finish(self._job.approve(note))

    def reject(self, note: str = "") -> JobView:
        return _finish(self._job.reject(note))

    def suspend(self, note: str = "") -> JobView:
        return _finish(self._job.suspend(note))

    def resume(self, note: str = "") -> JobView:
        return _finish(self._job.resume(note))

    def stop(self, note: str = "") -> JobView:
        return _finish(self._job.stop(note))

    def cancel(self, note: str = "") -> JobView:
        return _finish(self._job.cancel(note))

    def restart(self, note: str = "") -> JobView:
        return _finish(self._job.restart(note))

    def delete(self) -> JobView:
        return _finish(self._job.delete())


class Client:
    """Acts for one domain, at its site. Without arguments it finds that as the command line does.

    While the site or the hub is away, whatever is safe to repeat is tried again for `patience` seconds.
    Threads may share one.
    """

    def __init__(self, domain: str | None = None, *, patience: float = 60, **options: Unpack[ConnectOptions]) -> None:
        self._client = _Blocking(domain, patience=patience, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _finish(self._client.close())

    def run(self, command: Sequence[str | StrPath], **options: Unpack[RunOptions]) -> Job:
        return Job(_finish(self._client.run(command, **options)))

    def run_graph(self, steps: Sequence[Step], **options: Unpack[GraphOptions]) -> Job:
        return Job(_finish(self._client.run_graph(steps, **options)))

    def run_psi(self, tables: Keys, output: str, **options: Unpack[PsiOptions]) -> Job:
        return Job(_finish(self._client.run_psi(tables, output, **options)))

    def apply(self, manifests: Manifests, *, key: str | None = None) -> list[Applied]:
        return _finish(self._client.apply(manifests, key=key))

    def submit(self, manifests: Manifests, *, key: str | None = None) -> Job:
        return Job(_finish(self._client.submit(manifests, key=key)))

    def job(self, name: str | JobView) -> Job:
        return Job(self._client.job(name))

    def jobs(self, *, phase: Phase | str | None = None, namespace: str | None = None) -> Iterator[JobView]:
        return _iterate(self._client.jobs(phase=phase, namespace=namespace))

    def watch(self, *, existing: bool = True) -> Iterator[Event]:
        return _iterate(self._client.watch(existing=existing))

    def tables(self) -> list[TableView]:
        return _finish(self._client.tables())

    def add_table(
        self, name: str, data: StrPath | object, *, replace: bool = False, **options: Unpack[LayoutOptions]
    ) -> TableView:
        return _finish(self._client.add_table(name, data, replace=replace, **options))

    def table(self, name: str, *, types: Mapping[str, Any] | None = None) -> "pa.Table":
        return _finish(self._client.table(name, types=types))

    def delete_table(self, name: str) -> None:
        _finish(self._client.delete_table(name))

    def psi(
        self,
        tables: Keys,
        output: str,
        *,
        timeout: float | None = None,
        types: Mapping[str, Any] | None = None,
        **options: Unpack[PsiOptions],
    ) -> "pa.Table":
        return _finish(self._client.psi(tables, output, timeout=timeout, types=types, **options))

    def sql(self, query: str, *, project: str | None = None) -> "pa.Table":
        return _finish(self._client.sql(query, project=project))


def _lend_docstrings(blocking: type, asynchronous: type) -> None:
    for name, method in vars(blocking).items():
        if not name.startswith("_"):
            method.__doc__ = getattr(asynchronous, name).__doc__


_lend_docstrings(Job, AsyncJob)
_lend_docstrings(Client, AsyncClient)
