"""SCQL's tutorial project on generated rows, and the same rows in SQLite to compare with."""

import random
import sqlite3

import httpx
import pytest

from tests.cluster import unique

QUERY = (
    "SELECT ta.credit_rank, COUNT(*) as cnt, AVG(ta.income) as avg_income, AVG(tb.order_amount) as avg_amount "
    "FROM ta INNER JOIN tb ON ta.ID = tb.ID WHERE ta.age >= 20 AND ta.age <= 30 AND tb.is_active=1 "
    "GROUP BY ta.credit_rank"
)
TA = {"ID": "string", "credit_rank": "int", "income": "int", "age": "int"}
TB = {"ID": "string", "order_amount": "double", "is_active": "int"}
RESTRICTIVE = {"ID": 3, "credit_rank": 4, "age": 5, "is_active": 5, "income": 6, "order_amount": 6}
OPEN = dict.fromkeys(RESTRICTIVE, 1)

_random = random.Random(9)
ROWS = {
    "ta": [(f"id{n}", n % 5, _random.randrange(10**6), _random.randrange(18, 35)) for n in range(300)],
    "tb": [(f"id{n}", _random.randrange(10**6) / 100, _random.randrange(2)) for n in range(100, 400)],
}


class Intra:
    """A domain's broker, called as SCQL's tutorial does."""

    def __init__(self, domain, entry):
        self.domain = domain
        self._entry = entry

    def post(self, route, token=None, **body):
        headers = {"Host": f"scql-broker-intra.{self.domain}.svc", "Token": token or self._entry["token"]}
        url = f"{self._entry['ingress']}/intra/{route}"
        return httpx.post(url, json=body or None, headers=headers, trust_env=False, verify=False, timeout=240)

    def __call__(self, route, **body):
        answer = self.post(route, **body).json()
        assert answer.get("status", {}).get("code") == 0, answer
        return answer

    def refusal(self, route, **body):
        status = self.post(route, **body).json()["status"]
        return status["code"], status["message"]

    def join(self, project):
        invitations = self("invitation/list", status="UNDECIDED")["invitations"]
        (number,) = [each["invitation_id"] for each in invitations if each["project"]["project_id"] == project]
        return self("invitation/process", invitation_id=number, respond=0)


def csv_of(table):
    lines = [TA if table == "ta" else TB, *ROWS[table]]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def controls(table, party, levels):
    columns = [column for column in (TA if table == "ta" else TB) if column in levels]
    return [
        {"col": {"table_name": table, "column_name": column}, "party_code": party, "constraint": levels[column]}
        for column in columns
    ]


def set_up(alice, bob, levels):
    """The sites have the tables people-ta and people-tb."""
    project = unique("demo")
    alice("project/create", project_id=project, conf={"spu_runtime_cfg": {"protocol": "SEMI2K", "field": "FM64"}})
    alice("member/invite", project_id=project, invitee=bob.domain)
    bob.join(project)
    for owner, other, table, types in ((alice, bob, "ta", TA), (bob, alice, "tb", TB)):
        columns = [{"name": name, "dtype": dtype} for name, dtype in types.items()]
        declared = {"table_name": table, "ref_table": f"people-{table}", "db_type": "csvdb", "columns": columns}
        owner("table/create", project_id=project, **declared)
        grants = controls(table, owner.domain, OPEN) + controls(table, other.domain, levels)
        owner("ccl/grant", project_id=project, column_control_list=grants)
    return project


def rows_of(answer):
    columns = (
        [*map(int, tensor["int64_data"]), *tensor["double_data"], *tensor["string_data"]]
        for tensor in answer["result"]["out_columns"]
    )
    return sorted(zip(*columns, strict=True))


def plainly(query):
    database = sqlite3.connect(":memory:")
    for table, columns in (("ta", TA), ("tb", TB)):
        database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", ROWS[table])
    rows = sorted(database.execute(query))
    database.close()
    assert rows
    return [pytest.approx(row, abs=1e-6) for row in rows]
