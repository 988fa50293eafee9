"""The job that runs a query, and the tables through which each broker talks to its own engine.

The job's spec, which the hub sees, has no query text and no grants. Each broker gives those to its own engine as a
table, the order. So an engine acts on nothing but what its own site has accepted.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from hanse.apps.sql.query import Query, SqlTable
from hanse.dialects.kuscia.contract import KUSCIA_CONTRACT, with_kuscia_contract
from hanse.model.apps import AppRef
from hanse.model.errors import invalid
from hanse.model.jobs import Input, JobSpec, Output, Party, Task
from hanse.model.record import Record

APP = "sql"
ORDER_KIND = "sql-order"


class Order(Record, frozen=True, omit_defaults=False):
    hanse_sql_order: Literal[1]
    job: str
    query: Query
    expires_at: float  # seconds since 1970. No engine starts on it later, so a partner cannot keep it for another day


class Config(Record, frozen=True, omit_defaults=False, forbid_unknown_fields=True):
    version: Literal[1]
    job: str


def order_table(job: str) -> str:
    return f"{job}-order"


def result_table(job: str) -> str:
    return f"{job}-result"


def order_bytes(job: str, query: Query, expires_at: float) -> bytes:
    return msgspec.json.encode(Order(1, job, query, expires_at))


def sql_job(name: str, parties: Sequence[str], tables: Sequence[SqlTable]) -> JobSpec:
    """From a plan's `parties`, the issuer first, and its `tables`."""
    issuer = parties[0]
    sources = dict.fromkeys((table.source, table.owner) for table in tables)
    task = Task(
        name=APP,
        parties=tuple(Party(domain, app=AppRef(APP)) for domain in parties),
        config=msgspec.json.encode(Config(1, name)).decode(),
        contracts=(KUSCIA_CONTRACT,),
        inputs=(Input(order_table(name), tuple(parties)), *(Input(source, (owner,)) for source, owner in sources)),
        outputs=(Output(issuer, result_table(name), f"{result_table(name)}.parquet"),),
    )
    return JobSpec(name=name, initiator=issuer, tasks=(task,))


def read_config(text: str) -> Config:
    try:
        return msgspec.json.decode(text, type=Config)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise invalid("the sql app runs only queries that a broker has planned; use `hanse sql`") from None


def bind(task: Task) -> Task:
    read_config(task.config)
    return with_kuscia_contract(task)
