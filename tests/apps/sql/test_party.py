"""Whole engines: what they agree on before they start, how they read tables, and how they fail."""

import time
from dataclasses import replace
from datetime import datetime

import msgspec
import pytest

from hanse.apps.failures import Failure
from hanse.apps.sql.engine import matching
from hanse.apps.sql.engine.party import read_setup
from hanse.apps.sql.job import Config, order_bytes
from hanse.apps.sql.query import SqlColumn, SqlTable
from hanse.apps.start import Ports
from hanse.model.tables import StagedInput, TaskTables
from tests.apps.parties import installed_engines
from tests.apps.sql import outside
from tests.apps.sql.parties import Project, run

JOINED = "FROM ta JOIN tb USING (join_id)"


def small(folder, engines=None):
    table = {"join_id": [1, 2, 2, 3], "plain_x": [1, 2, 3, 4], "compare_x": [4, 3, 2, 1]}
    return Project(folder, engines, ta=table, tb=table | {"join_id": [2, 3, 3, 9]})


def test_without_spu_a_join_runs_and_secure_computation_says_how_to_get_it(tmp_path):
    project = small(tmp_path)
    assert project.rows(f"SELECT ta.plain_x, tb.plain_x {JOINED}") == [(2, 1), (3, 1), (4, 2), (4, 3)]
    cause = project.attempt(f"SELECT ta.compare_x < tb.compare_x {JOINED}").cause
    assert "spu engine is not installed at alice or bob" in cause.message
    assert "hanse engine install spu" in cause.next


def test_engines_with_different_plans_run_nothing(tmp_path):
    project = small(tmp_path)
    alice, bob = project.setups(project.query("SELECT plain_x FROM tb GROUP BY 1"), ("alice", "bob"))
    lenient = replace(alice, query=msgspec.structs.replace(alice.query, group_threshold=1))
    assert "planned the query differently" in run([lenient, bob]).cause.message


def from_text(folder, type, *values):
    project = Project(folder)
    project.files["tb"] = folder / "tb.csv"
    project.files["tb"].write_bytes("\ufeffid,V\r\n".encode() + "".join(f"1,{v}\r\n" for v in values).encode())
    project.tables.append(SqlTable("tb", "bob", "tb", (SqlColumn("v", type),)))
    return project


@pytest.mark.parametrize(
    ("type", "texts", "values"),
    [
        ("long", ["", " +1 ", "2.0", "NULL", "true"], [None, None, 1, 1, 2]),
        ("float", ["1e3", ".5", "NaN"], [None, 0.5, 1000.0]),
        ("string", ["", '""', "NULL"], [None, "", "NULL"]),
        ("timestamp", ["2024-01-02", "2024-01-02T03:00:00+02:00"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 1)]),
    ],
)
def test_text_is_read_as_its_declared_type(tmp_path, ideal, type, texts, values):
    rows = ideal.rows(from_text(tmp_path, type, *texts), "SELECT v FROM tb", issuer="bob")
    assert [value for (value,) in rows] == values


@pytest.mark.parametrize(("type", "text"), [("int", "1.5"), ("int", "0x1F"), ("double", "inf"), ("datetime", "7/1/24")])
def test_a_value_of_another_type_is_named_by_its_place_alone(tmp_path, ideal, capsys, type, text):
    with pytest.raises(Failure, match=f'a value in column "v" that is not of type {type}') as failure:
        ideal.rows(from_text(tmp_path, type, "", "", text, ""), "SELECT v FROM tb", issuer="bob")
    assert text not in failure.value.message
    assert "table tb, row 3" in capsys.readouterr().out


def test_a_failure_quotes_no_value_and_the_other_party_follows_it(tmp_path):
    project = Project(tmp_path, tb={"compare_s": ["top secret"]})
    failures = project.attempt("SELECT CAST(compare_s AS SIGNED) > 1 FROM tb").failures
    assert failures["bob"].message == "a CAST or a function met a value that it cannot take"
    assert (failures["alice"].message, failures["alice"].after) == ("it gave up because bob failed", "bob")


def test_an_engine_that_cannot_plan_the_query_keeps_its_text_out_of_the_failure(tmp_path, capsys):
    project = small(tmp_path)
    outcome = run(project.setups(project.query("SELECT top_secret FROM ta"), ("alice",)))
    assert outcome.cause.message == "at alice, the engine cannot plan this query"
    assert "top_secret" in capsys.readouterr().out


def test_a_join_that_would_explode_is_refused_before_it_does(tmp_path, ideal):
    table = {"join_id": [1] * 5000, "plain_x": [1] * 5000}
    with pytest.raises(Failure, match="the join has over 20,000,000 rows"):
        ideal.rows(Project(tmp_path, ta=table, tb=table), f"SELECT ta.plain_x, tb.plain_x {JOINED}")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda query: b"id,name\n", "has not accepted"),
        (lambda query: order_bytes("another", query, time.time() + 600), "has not accepted"),
        (lambda query: order_bytes("q", query, 1), "too long after"),
    ],
)
def test_an_engine_starts_only_on_its_brokers_order_for_this_job(tmp_path, content, said):
    class Start:
        me, domains, outputs = "bob", ("alice", "bob"), {}
        config = msgspec.json.encode(Config(1, "q")).decode()
        tables = TaskTables((StagedInput("q-order", domains, str(tmp_path / "order")),), ())

        def ports(self, name):
            return Ports(0, {})

    (tmp_path / "order").write_bytes(content(small(tmp_path).query("SELECT 1")))
    with pytest.raises(Failure, match=said):
        read_setup(Start())


@pytest.mark.spu
@pytest.mark.parametrize("issuer", ["alice", "bob"])
def test_rr22_and_cheetah_share_one_child(tmp_path, monkeypatch, issuer):
    monkeypatch.setattr(matching, "_WORTH_SPU", 0)
    text = f"SELECT ta.plain_x {JOINED} WHERE ta.compare_x < tb.compare_x AND tb.plain_x IN (SELECT plain_x FROM ta)"
    assert small(tmp_path, installed_engines()).rows(text, issuer=issuer) == [(2,), (3,), (4,), (4,)]


@pytest.mark.spu
@pytest.mark.timeout(600)
def test_a_sample_of_scqls_own_queries(tmp_path, shared):
    project, cases = outside.project(tmp_path, installed_engines()), outside.cases()
    sample = (3, 5, 8, 16, 17, 18, 25, 33, 43, 50, 54, 55, 57)
    assert {n: outside.verdict(project, cases[n]) for n in sample} == dict.fromkeys(sample, ("right", ""))
