"""One party's query from start to end."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from hanse.apps.engines.installation import find_spu
from hanse.apps.failures import Failure
from hanse.apps.links.mesh import Message
from hanse.apps.progress import Progress
from hanse.apps.session import Session
from hanse.apps.sql.engine.cheetah import Cheetah
from hanse.apps.sql.engine.clear import Database
from hanse.apps.sql.engine.execution import Execution, Partner
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.engine.matching import Matcher
from hanse.apps.sql.engine.ring import Ring
from hanse.apps.sql.job import Order, order_table, read_config, result_table
from hanse.apps.sql.planner import Plan, plan_query
from hanse.apps.sql.query import NotGranted, Query
from hanse.apps.start import Setup, Start
from hanse.model.errors import HanseError
from hanse.model.tables import StagedInput

VERSION = 1  # of what the engines say to each other. Any change to a step or to how it is run needs a new one
_LONGEST_ORDER = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class SqlSetup(Setup):
    query: Query  # as this party's own broker gave it
    tables: Mapping[str, StagedInput]  # this party's, by their names at its site
    result: Path | None


class _Hello(Message, frozen=True):
    version: int
    plan: str
    has_spu: bool


def read_setup(start: Start) -> SqlSetup:
    parties = tuple(start.domains)
    if len(set(parties)) != len(parties) or len(parties) > 2:
        raise Failure(f"a query takes one or two parties, not {', '.join(parties)}")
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
    return SqlSetup(
        me=start.me,
        parties=parties,
        control=start.ports("fed"),
        spu=start.ports("spu"),
        engines=start.engines,
        query=order.query,
        tables=tables,
        result=start.outputs.get(result_table(job)),
    )


def run_query(setup: SqlSetup, session: Session, progress: Progress) -> None:
    plan, tables = _plan(setup), {}
    for table in plan.tables:
        if table.owner == setup.me:
            if table.source not in setup.tables:
                raise Failure(f'the job does not give {setup.me} its table "{table.source}"')
            tables[table.name] = setup.tables[table.source]
    partner = _agree(setup, session, plan) if len(setup.parties) == 2 else None
    columns = Execution(setup.me, tables, Database(session.work), partner).run(plan, progress)
    session.mesh.finish()
    if columns is not None:
        if setup.result is None:
            raise Failure(f"the job gives {setup.me} no table for the result")
        _write(setup.result, columns)


def _plan(setup: SqlSetup) -> Plan:
    try:
        plan = plan_query(setup.query)
    except HanseError as refusal:
        print(refusal.message, flush=True)  # a failure passes through the hub, which is to see no grant and no text
        why = "the grants do not allow" if isinstance(refusal, NotGranted) else "the engine cannot plan"
        raise Failure(f"at {setup.me}, {why} this query", "see the job's log") from None
    if set(plan.parties) != set(setup.parties):
        raise Failure(f"the query is between {' and '.join(plan.parties)}, but its job is not")
    return plan


def _agree(setup: SqlSetup, session: Session, plan: Plan) -> Partner:
    """No table is opened before both have the same plan."""
    me, (other,) = setup.me, setup.control.others
    own = _Hello(VERSION, plan.digest, find_spu(setup.engines) is not None)
    session.mesh.tell(other, own)
    theirs = session.mesh.hear(other, _Hello)
    if theirs.version != own.version:
        raise Failure(
            f"{other} speaks version {theirs.version} of the SQL engines' protocol, and {me} {VERSION}",
            "upgrade hanse where it is older",
        )
    if theirs.plan != own.plan:
        raise Failure(
            f"{me} and {other} planned the query differently, so nothing was run",
            "check that both have the same tables, views, grants, threshold and release of hanse",
        )
    lacking = sorted(party for party, hello in ((me, own), (other, theirs)) if not hello.has_spu)
    if plan.needs_spu and lacking:
        raise Failure(
            f"the query needs secure computation, and the spu engine is not installed at {' or '.join(lacking)}",
            "run `hanse engine install spu` there",
        )
    link = Link(session.mesh, me, other, first=me == setup.parties[0])
    if lacking:
        return Partner(link, Matcher(link, session.work, None), None)
    if plan.needs_spu:
        session.spu.start()  # it loads and connects while the tables are being read
    return Partner(link, Matcher(link, session.work, session.spu), Ring(link, Cheetah(session.spu)))


def _write(path: Path, columns: list[pa.Array]) -> None:
    """The hub is told a table's column names, and the query's would give its text away. So they are numbered."""
    from pyarrow.parquet import write_table

    write_table(pa.table(columns, names=[f"column_{place}" for place in range(1, len(columns) + 1)]), path)
