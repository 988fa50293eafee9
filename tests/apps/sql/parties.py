"""Runs the parties of a query in threads of the test, over real sockets and files."""

import math
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa
import pyarrow.parquet as pq

from hanse.apps.failures import Failure
from hanse.apps.session import take_part
from hanse.apps.sql.engine.party import SqlSetup, run_query
from hanse.apps.sql.planner import plan_query
from hanse.apps.sql.query import Grant, Level, Query, SqlColumn, SqlTable
from hanse.model.tables import StagedInput
from tests.apps.parties import ports, through_tunnels

OTHER = {"alice": "bob", "bob": "alice"}
LEVELS = {
    "plain": Level.PLAINTEXT,
    "encrypt": Level.ENCRYPTED_ONLY,
    "join": Level.PLAINTEXT_AFTER_JOIN,
    "groupby": Level.PLAINTEXT_AFTER_GROUP_BY,
    "compare": Level.PLAINTEXT_AFTER_COMPARE,
    "aggregate": Level.PLAINTEXT_AFTER_AGGREGATE,
    "joinpayload": Level.PLAINTEXT_AS_JOIN_PAYLOAD,
    "rank": Level.REVEAL_RANK,
}
_TYPES = {"int64": "int", "double": "double", "string": "string", "bool": "bool", "timestamp[us]": "datetime"}


class Project:
    """A table is bob's if its name starts with b or is tb. A column's prefix gives the other party's level."""

    def __init__(self, folder, engines=None, levels=None, **tables):
        self.folder = Path(mkdtemp(dir=folder))
        self.engines = engines or self.folder
        self.tables, self.grants, self.files, self.data = [], [], {}, {}
        for name, content in tables.items():
            table = self.data[name] = pa.table(content)
            owner = "bob" if name[0] == "b" or name == "tb" else "alice"
            self.files[name] = self.folder / f"{name}.parquet"
            pq.write_table(table, self.files[name])
            columns = tuple(SqlColumn(field.name, _TYPES[str(field.type)]) for field in table.schema)
            self.tables.append(SqlTable(name, owner, name, columns))
            for column in table.column_names:
                if level := (levels or {}).get(column) or LEVELS.get(column.split("_")[0]):
                    self.grants.append(Grant(name, column, OTHER[owner], level))

    def query(self, text, issuer="alice", **settings):
        return Query(text, issuer, tuple(self.tables), **{"grants": tuple(self.grants), **settings})

    def plan(self, text, **settings):
        return plan_query(self.query(text, **settings))

    def setups(self, query, parties):
        control, spu = ports(parties), ports(parties)
        result = Path(mkdtemp(dir=self.folder)) / "result.parquet"
        return [
            SqlSetup(
                me=me,
                parties=parties,
                control=control[me],
                spu=spu[me],
                engines=self.engines,
                query=query,
                tables={
                    t.name: StagedInput(t.name, (me,), str(self.files[t.name])) for t in self.tables if t.owner == me
                },
                result=result if me == query.issuer else None,
            )
            for me in parties
        ]

    def attempt(self, text, **settings):
        query = self.query(text, **settings)
        return run(self.setups(query, plan_query(query).parties))

    def rows(self, text, **settings):
        return self.attempt(text, **settings).rows


@dataclass
class Outcome:
    failures: dict[str, Failure | None]
    result: Path

    @property
    def rows(self):
        assert not any(self.failures.values()), self.failures
        return list(zip(*(column.to_pylist() for column in pq.read_table(self.result).columns), strict=True))

    @property
    def cause(self):
        """The failure that does not just follow another."""
        causes = [failure for failure in self.failures.values() if failure and not failure.after]
        assert causes, self.failures
        assert not self.result.exists()
        return causes[0]


def run(setups):
    failures, threads = {}, []
    with through_tunnels(setups) as rerouted:
        for setup in rerouted:
            steps, conclude = (
                partial(run_query, setup, progress=lambda _: None),
                partial(failures.__setitem__, setup.me),
            )
            threads.append(threading.Thread(target=take_part, args=(setup, steps, conclude), daemon=True))
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return Outcome(failures, setups[0].result)


def same_rows(got, expected, ordered=False, tolerance=1e-6):
    def close(a, b):
        if isinstance(a, int | float) and isinstance(b, int | float):
            exact = isinstance(a, int) and isinstance(b, int)
            return a == b if exact else math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
        return a == b

    def equal(row, other):
        return len(row) == len(other) and all(map(close, row, other))

    def key(row):
        return [(0, 0) if v is None else (1, round(v, 4)) if isinstance(v, int | float) else (2, str(v)) for v in row]

    if len(got) != len(expected) or ordered:
        return len(got) == len(expected) and all(map(equal, got, expected))
    # Rounding may put a few rows out of step. Those are paired one by one.
    odd = [pair for pair in zip(sorted(got, key=key), sorted(expected, key=key), strict=True) if not equal(*pair)]
    left = [other for _, other in odd]
    for row, _ in odd:
        if (match := next((other for other in left if equal(row, other)), None)) is None:
            return False
        left.remove(match)
    return True
