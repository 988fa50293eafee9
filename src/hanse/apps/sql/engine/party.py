"""One party's query from start to end."""

import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from hanse.apps.psi.engines import find_spu
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.meeting import meet
from hanse.apps.psi.mesh import Mesh, Message
from hanse.apps.psi.party import as_failure
from hanse.apps.psi.seat import Ports, Start
from hanse.apps.psi.workspace import Workspace
from hanse.apps.sql.engine.cheetah import Cheetah
from hanse.apps.sql.engine.clear import Database
from hanse.apps.sql.engine.execution import Execution, Partner
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.engine.matching import Matcher
from hanse.apps.sql.engine.ring import Ring
from hanse.apps.sql.job import Order, order_table, read_config, result_table
from hanse.apps.sql.planner import Plan, plan_query
from hanse.apps.sql.query import NotGranted, Query
from hanse.model.tables import StagedInput

VERSION = 1  # of what the engines say to each other. Any change to a step or to how it is run needs a new one
_LONGEST_ORDER = 64 * 2**20


@dataclass(frozen=True)
class Seat:
    me: str
    parties: tuple[str, ...]  # of the job
    query: Query  # as this party's own broker gave it
    tables: Mapping[str, StagedInput]  # this party's, by their names at its site
    result: Path | None
    control: Ports
    spu: Ports
    engines: Path


class _Hello(Message, frozen=True):
    version: int
    plan: str
    has_spu: bool


def read_seat(start: Start, engines: Path) -> Seat:
    job = read_config(start.config).job
    tables = {table.name: table for table in start.tables.inputs if table.path}
    staged = tables.get(order_table(job))
    try:
        with Path(staged.path if staged and staged.path else "").open("rb") as file:
            order = msgspec.json.decode(file.read(_LONGEST_ORDER), type=Order)
    except (OSError, msgspec.DecodeError, UnicodeError):
        order = None
    if order is None or order.job != job:
        raise Failure(f"the broker of {start.me} has not accepted this query", "run it with `hanse sql`")
    if order.expires_at < time.time():
        raise Failure(f"the query started too long after the broker of {start.me} accepted it", "run it again")
    result = start.outputs.get(result_table(job))
    ports = start.ports("fed"), start.ports("spu")
    return Seat(start.me, tuple(start.domains), order.query, tables, result, *ports, engines)


def take_part(seat: Seat, progress: Callable[[float], None], conclude: Callable[[Failure | None], None]) -> None:
    """Calls `conclude` once, and before the other hears of a failure: the first cause must be on record first.

    The steps run in a thread, so that the other's failure ends this party at once, whatever it is busy with.
    """
    outcomes: queue.Queue[Exception | None] = queue.Queue()
    folder = Path(tempfile.mkdtemp(prefix="sql-")).absolute()
    try:
        try:
            party = _Party(seat, folder, outcomes.put)
        except Exception as error:
            conclude(as_query_failure(error))
            return

        def steps() -> None:
            try:
                party.run(progress)
            except Exception as error:
                outcomes.put(error)
            else:
                outcomes.put(None)

        worker = threading.Thread(target=steps, daemon=True)
        worker.start()
        first = outcomes.get()
        failure = as_query_failure(first) if first else None
        conclude(failure)
        party.end(failure)
        worker.join(1)
        if not worker.is_alive():
            party.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def as_query_failure(error: Exception) -> Failure:
    """The links and the start-up are the PSI app's, and speak of it."""
    failure = as_failure(error)
    message = failure.message.replace("the PSI app", "the SQL app").replace("the PSI", "the query")
    return Failure(message, failure.next, after=failure.after)


class _Party:
    def __init__(self, seat: Seat, folder: Path, on_failure: Callable[[Exception], None]) -> None:
        if len(set(seat.parties)) != len(seat.parties) or len(seat.parties) > 2:
            raise Failure(f"a query takes one or two parties, not {', '.join(seat.parties)}")
        self._seat, self._database, self._work = seat, Database(folder), Workspace(folder)
        self._link: Link | None = None
        self._spu: Cheetah | None = None
        if len(seat.parties) == 2:
            mesh = Mesh(meet(seat.parties, seat.me, seat.control), folder, on_failure)
            (other,) = seat.control.others
            self._link = Link(mesh, seat.me, other, first=seat.me == seat.parties[0])
            self._spu = Cheetah(self._link, seat.spu, seat.engines, self._work)

    def run(self, progress: Callable[[float], None]) -> None:
        seat, plan = self._seat, self._plan()
        tables = {}
        for table in plan.tables:
            if table.owner == seat.me:
                if table.source not in seat.tables:
                    raise Failure(f'the job does not give {seat.me} its table "{table.source}"')
                tables[table.name] = seat.tables[table.source]
        columns = Execution(seat.me, tables, self._database, self._agree(plan)).run(plan, progress)
        if self._link:
            self._link.mesh.finish()
        if columns is not None:
            if seat.result is None:
                raise Failure(f"the job gives {seat.me} no table for the result")
            _write(seat.result, columns)

    def _plan(self) -> Plan:
        seat = self._seat
        try:
            plan = plan_query(seat.query)
        except NotGranted as refusal:
            print(refusal.message, flush=True)  # a failure passes through the hub, which is not to see grants
            raise Failure(f"the grants, as {seat.me} has them, do not allow this query", "see the job's log") from None
        if set(plan.parties) != set(seat.parties):
            raise Failure(f"the query is between {' and '.join(plan.parties)}, but its job is not")
        return plan

    def _agree(self, plan: Plan) -> Partner | None:
        """No table is opened before both have the same plan."""
        link, spu = self._link, self._spu
        if link is None or spu is None:
            return None
        own = _Hello(VERSION, plan.digest, find_spu(self._seat.engines) is not None)
        link.mesh.tell(link.other, own)
        theirs = link.mesh.hear(link.other, _Hello)
        if theirs.version != own.version:
            raise Failure(
                f"{link.other} speaks version {theirs.version} of the SQL engines' protocol, and {link.me} {VERSION}",
                "upgrade hanse where it is older",
            )
        if theirs.plan != own.plan:
            raise Failure(
                f"{link.me} and {link.other} planned the query differently, so nothing was run",
                "check that both have the same tables, views, grants, threshold and release of hanse",
            )
        lacking = sorted(party for party, hello in ((link.me, own), (link.other, theirs)) if not hello.has_spu)
        if plan.needs_spu and lacking:
            raise Failure(
                f"the query needs secure computation, and the spu engine is not installed at {' or '.join(lacking)}",
                "run `hanse engine install spu` there",
            )
        if plan.needs_spu:
            spu.start()
        return Partner(link, Matcher(link, self._work, None if lacking else spu), None if lacking else Ring(link, spu))

    def end(self, failure: Failure | None) -> None:
        if failure:
            self._database.interrupt()
            self._work.interrupt()
        if self._link and self._spu:
            if failure:
                self._link.mesh.abandon(failure.after or self._seat.me)
            self._spu.stop()
            self._link.mesh.close()

    def close(self) -> None:
        self._database.close()
        self._work.close()


def _write(path: Path, columns: list[pa.Array]) -> None:
    """The hub is told a table's column names, and the query's would give its text away. So they are numbered."""
    from pyarrow.parquet import write_table

    write_table(pa.table(columns, names=[f"column_{place}" for place in range(1, len(columns) + 1)]), path)
