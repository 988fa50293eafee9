"""What each level of a grant allows and refuses. A column's name is the level that its owner gives the other party."""

import pytest

from hanse.apps.sql.explain import explain
from hanse.apps.sql.query import Grant, Level, NotGranted
from tests.apps.sql.parties import LEVELS, Project

JOINED = "FROM ta JOIN tb ON ta.join_id = tb.join_id"
ISSUES_QUERY = """
    SELECT ta.credit_rank, COUNT(*) as cnt, AVG(ta.income) as avg_income, AVG(tb.order_amount) as avg_amount
    FROM ta INNER JOIN tb ON ta.ID = tb.ID
    WHERE ta.age >= 20 AND ta.age <= 30 AND tb.is_active=1 GROUP BY ta.credit_rank;"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Ids 1 to 5 match. Bob's values are ten times his ids."""
    ids = [1, 2, 3, 4, 5, 6]
    tens = {f"{name}_x": [10 * id for id in ids] for name in (*LEVELS, "ungranted") if name != "join"}
    alice = {"join_id": [5, 4, 3, 2, 1, 9], "plain_x": [1, 1, 1, 1, 2, 2], "compare_x": [25] * 6, "encrypt_x": ids}
    bob = {"join_id": ids, **tens, "groupby_x": [7, 7, 7, 7, 8, 8]}
    return Project(tmp_path_factory.mktemp("levels"), ta=alice, tb=bob)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("SELECT plain_x FROM tb WHERE plain_x < 30", [(10,), (20,)]),
        ("SELECT COUNT(encrypt_x), COUNT(DISTINCT encrypt_x) FROM tb", [(6, 6)]),
        (f"SELECT COUNT(*) {JOINED} WHERE ta.encrypt_x * 10 > tb.encrypt_x", [(2,)]),
        (f"SELECT tb.join_id {JOINED}", [(1,), (2,), (3,), (4,), (5,)]),
        ("SELECT tb.join_id FROM ta LEFT JOIN tb USING (join_id) WHERE ta.plain_x = 2", [(None,), (1,)]),
        ("SELECT join_id FROM ta WHERE join_id NOT IN (SELECT join_id FROM tb)", [(9,)]),
        (f"SELECT tb.joinpayload_x {JOINED}", [(10,), (20,), (30,), (40,), (50,)]),
        ("SELECT groupby_x, COUNT(*) FROM tb GROUP BY groupby_x", [(7, 4)]),
        ("SELECT DISTINCT groupby_x FROM tb", [(7,), (8,)]),
        (f"SELECT tb.groupby_x, ta.plain_x > 0, COUNT(*) {JOINED} GROUP BY 1, 2", [(7, True, 4)]),
        (f"SELECT tb.join_id {JOINED} WHERE ta.compare_x > tb.compare_x", [(1,), (2,)]),
        ("SELECT SUM(aggregate_x), AVG(aggregate_x), MIN(aggregate_x) FROM tb", [(210, 35.0, 10)]),
        (f"SELECT ta.plain_x, SUM(tb.aggregate_x), MAX(tb.aggregate_x) {JOINED} GROUP BY 1", [(1, 140, 50)]),
        (f"SELECT ta.plain_x, PERCENTILE_DISC(tb.aggregate_x, 0.75) {JOINED} GROUP BY 1", [(1, 40)]),
        (f"SELECT ta.join_id {JOINED} ORDER BY tb.rank_x DESC LIMIT 2", [(5,), (4,)]),
        ("SELECT RANK() OVER (ORDER BY rank_x DESC), plain_x FROM tb WHERE plain_x > 40", [(1, 60), (2, 50)]),
    ],
)
def test_a_level_allows(project, ideal, text, rows):
    assert ideal.rows(project, text) == rows


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        # UNKNOWN
        ("SELECT COUNT(ungranted_x) FROM tb", "tb.ungranted_x ENCRYPTED_ONLY"),
        ("SELECT ungranted_x FROM tb", "tb.ungranted_x PLAINTEXT"),
        # PLAINTEXT does not carry what is mixed with it, or what chose its rows
        ("SELECT plain_x + encrypt_x FROM tb", "tb.encrypt_x PLAINTEXT"),
        ("SELECT plain_x FROM tb WHERE encrypt_x = 10", "tb.encrypt_x PLAINTEXT_AFTER_COMPARE"),
        ("SELECT 1 FROM tb WHERE encrypt_x = 10", "tb.encrypt_x PLAINTEXT_AFTER_COMPARE"),
        ("SELECT t.plain_x FROM tb JOIN tb AS t ON tb.encrypt_x = t.plain_x", "tb.encrypt_x PLAINTEXT_AFTER_JOIN"),
        # ENCRYPTED_ONLY
        ("SELECT SUM(encrypt_x) FROM tb", "tb.encrypt_x PLAINTEXT_AFTER_AGGREGATE"),
        ("SELECT PERCENTILE_DISC(encrypt_x, 0.5) FROM tb", "tb.encrypt_x PLAINTEXT_AFTER_AGGREGATE"),
        ("SELECT plain_x FROM tb ORDER BY encrypt_x", "tb.encrypt_x REVEAL_RANK"),
        ("SELECT COUNT(*) FROM tb GROUP BY encrypt_x", "tb.encrypt_x PLAINTEXT_AFTER_GROUP_BY"),
        ("SELECT plain_x FROM ta WHERE plain_x IN (SELECT encrypt_x FROM tb)", "tb.encrypt_x PLAINTEXT_AFTER_COMPARE"),
        # PLAINTEXT_AFTER_JOIN
        ("SELECT join_id FROM tb", "tb.join_id PLAINTEXT"),
        ("SELECT tb.join_id FROM ta RIGHT JOIN tb ON ta.join_id = tb.join_id", "tb.join_id PLAINTEXT"),
        ("SELECT tb.join_id FROM ta JOIN tb ON ta.plain_x = tb.join_id * 0", "tb.join_id PLAINTEXT"),
        # PLAINTEXT_AS_JOIN_PAYLOAD
        ("SELECT joinpayload_x FROM tb", "tb.joinpayload_x PLAINTEXT"),
        ("SELECT joinpayload_x FROM ta RIGHT JOIN tb ON ta.join_id = tb.join_id", "tb.joinpayload_x PLAINTEXT"),
        ("SELECT p FROM ta JOIN (SELECT 1 k, joinpayload_x p FROM tb) t ON plain_x = k", "tb.joinpayload_x PLAINTEXT"),
        ("SELECT t.joinpayload_x FROM tb, tb t JOIN ta ON ta.join_id = tb.join_id", "tb.joinpayload_x PLAINTEXT"),
        (
            "SELECT p FROM ta JOIN (SELECT join_id, LEAD(joinpayload_x) OVER () p FROM tb) t USING (join_id)",
            "tb.joinpayload_x PLAINTEXT",
        ),
        # PLAINTEXT_AFTER_GROUP_BY
        ("SELECT groupby_x FROM tb", "tb.groupby_x PLAINTEXT"),
        ("SELECT MAX(groupby_x) FROM tb", "tb.groupby_x PLAINTEXT_AFTER_AGGREGATE"),
        # PLAINTEXT_AFTER_COMPARE
        (f"SELECT tb.compare_x - ta.compare_x {JOINED}", "tb.compare_x PLAINTEXT_AS_JOIN_PAYLOAD"),
        ("SELECT 1 FROM ta JOIN tb ON ta.plain_x = tb.compare_x", "tb.compare_x PLAINTEXT_AFTER_JOIN"),
        # PLAINTEXT_AFTER_AGGREGATE
        ("SELECT aggregate_x > 1 FROM tb", "tb.aggregate_x PLAINTEXT_AFTER_COMPARE"),
        ("SELECT (SELECT aggregate_x FROM tb WHERE plain_x = 10)", "tb.aggregate_x PLAINTEXT"),
        ("SELECT SUM(aggregate_x) OVER (PARTITION BY plain_x) FROM tb", "tb.aggregate_x PLAINTEXT"),
        ("SELECT SUM(aggregate_x + compare_x) FROM tb", "tb.compare_x PLAINTEXT_AFTER_AGGREGATE"),
        # REVEAL_RANK
        ("SELECT rank_x FROM tb ORDER BY rank_x LIMIT 1", "tb.rank_x PLAINTEXT"),
        ("SELECT LAG(rank_x) OVER (ORDER BY rank_x) FROM tb", "tb.rank_x PLAINTEXT"),
        # The issuer's own columns are protected too.
        (f"SELECT ta.plain_x, tb.plain_x {JOINED} WHERE ta.encrypt_x > 2", "ta.encrypt_x PLAINTEXT_AFTER_COMPARE"),
    ],
)
def test_a_level_refuses_and_the_missing_grant_would_do(project, text, missing):
    with pytest.raises(NotGranted) as refusal:
        project.plan(text)
    grants = [item.grant for item in refusal.value.missing]
    assert [f"{grant.table}.{grant.column} {grant.level.name}" for grant in grants] == [missing]
    project.plan(text, grants=(*project.grants, *grants))


def test_a_table_with_no_grant_cannot_even_be_counted(project):
    with pytest.raises(NotGranted, match="bob must grant alice ENCRYPTED_ONLY on tb"):
        project.plan("SELECT COUNT(*) FROM tb", grants=())


def test_an_owner_may_restrict_itself(project):
    with pytest.raises(NotGranted, match=r"alice may not see ta\.plain_x"):
        project.plan("SELECT plain_x FROM ta", grants=(Grant("TA", "PLAIN_X", "alice", Level.ENCRYPTED_ONLY),))


def test_the_threshold_is_the_projects(project, ideal):
    text = "SELECT groupby_x FROM tb GROUP BY 1"
    assert [ideal.rows(project, text, group_threshold=least) for least in (2, 3, 5)] == [[(7,), (8,)], [(7,)], []]


@pytest.fixture
def credit(tmp_path):
    return Project(
        tmp_path,
        ta={"ID": ["a"], "credit_rank": [1], "income": [1], "age": [1]},
        tb={"ID": ["a"], "order_amount": [1.5], "is_active": [1]},
    )


def test_a_refusal_lists_every_missing_grant_at_its_weakest(credit):
    with pytest.raises(NotGranted) as refusal:
        credit.plan(ISSUES_QUERY)
    assert list(map(str, refusal.value.missing)) == [
        "alice must grant bob PLAINTEXT_AFTER_COMPARE on ta.age (it has no grant)",
        "alice must grant bob PLAINTEXT_AFTER_JOIN on ta.ID (it has no grant)",
        "bob must grant alice PLAINTEXT_AFTER_JOIN on tb.ID (it has no grant)",
        "bob must grant alice PLAINTEXT_AFTER_COMPARE on tb.is_active (it has no grant)",
        "bob must grant alice PLAINTEXT_AFTER_AGGREGATE on tb.order_amount (it has no grant)",
    ]
    told = explain(credit.plan(ISSUES_QUERY, grants=tuple(item.grant for item in refusal.value.missing)))
    alice, bob = told.split("bob learns")
    assert "groups of fewer than 4 rows are left out" in alice
    assert "SUM(tb.order_amount), for each of the groups" in alice
    assert "which of its values of tb.ID match ta.ID" in bob
    assert "the number of the joined rows" in bob
    assert "income" not in bob
    assert "credit_rank" not in bob
