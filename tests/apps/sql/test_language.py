"""MySQL's meaning of what DuckDB would read differently, and what is refused."""

from datetime import datetime

import pytest

from hanse.apps.sql.planner import check_view
from hanse.apps.sql.query import SqlColumn, SqlTable, SqlView, Unsupported
from hanse.model.errors import HanseError
from tests.apps.sql.parties import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(
        tmp_path_factory.mktemp("language"),
        ta={"plain_id": [1, 2, 3], "plain_a": ["x", "it's", None], "encrypt_a": [1.0, 2.0, 3.0]},
        tb={"plain_id": [2, 3, 3], "plain_b": [20, 30, 31], "compare_b": [1.0, 2.0, 3.0]},
    )


EXPRESSIONS = {
    "7 / 2": 3.5,
    "1 / 0": None,
    "-7 DIV 2": -3,
    "-7 % 2": -1,
    "1 + 7 % 3 * 2": 3,
    "7.5 DIV 2": 3,
    "(1 < 2) + (2 < 3)": 2,
    "2 = 2 < 2": True,
    "0 <=> 3 >= 0": True,
    "1 XOR 1": False,
    "NULL <=> NULL": True,
    "1 <=> NULL": False,
    "NULL IS NOT TRUE": True,
    "0 IS FALSE": True,
    "2 IN (1, NULL)": None,
    "'10' > 9": True,
    "2 = '2.5'": False,
    "'1.5' + '1'": 2.5,
    "ABS('-1.5') * '2'": 3.0,
    "ROUND('2.6')": 3.0,
    "-9223372036854775808": -(2**63),
    "GREATEST(1, 2.5, 2)": 2.5,
    "LEAST(1, NULL)": None,
    "IF(NULL, 1, 2)": 2,
    "CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END": "b",
    "SQRT(-1)": None,
    "LN(0)": None,
    "SIGN(-0.5)": -1,
    "DEGREES(RADIANS(180))": 180.0,
    "GEODIST(10, 20, 10, 20) < 0.001": True,
    "GEODIST(NULL, 0, 0, 0)": None,
    "LOG(2, 8)": 3.0,
    "ROUND(1.25, 1)": 1.3,
    "TRUNCATE(-1.29, 1)": -1.2,
    "CAST('12.9' AS SIGNED)": 12,
    "CAST(CONCAT('1', '2.9') AS SIGNED)": 12,
    "CAST(2.0 AS CHAR)": "2",
    "CAST(1.256 AS DECIMAL(9, 2))": 1.26,
    "CONCAT('a', NULL)": None,
    "CONCAT('a', 1, 1 < 2)": "a11",
    "LENGTH('é')": 2,
    "CHAR_LENGTH('é')": 1,
    "SUBSTRING('abc', 0)": "",
    "SUBSTRING('abc', -2)": "bc",
    "SUBSTRING('abc', -4, 2)": "",
    "SUBSTRING(UPPER('abc'), 2, -1)": "",
    "LEFT('abc', -1)": "",
    "LEFT('abc', NULL)": None,
    "TRIM(LEADING FROM ' a ')": "a ",
    "LOCATE('c', 'abc')": 3,
    "'a' = 'A'": False,
    r"'a_c' LIKE 'a\_%'": True,
    r"'abc' LIKE 'a\_%'": False,
    "'a%' NOT LIKE 'a!%' ESCAPE '!'": False,
    r"'a\\' LIKE 'a\\'": True,
    r"'ab' LIKE CONCAT('a', '\\')": False,
    "'a!' LIKE 'a!!' ESCAPE '!'": True,
    r"'a\\b' LIKE 'a\\_' ESCAPE ''": True,
    "CAST(CONCAT('2024-01-01 10:00:00', '+02:00') AS DATETIME)": datetime(2024, 1, 1, 8),
    "CAST(CONCAT('2024-07-01', ' 10:00:00') AS DATETIME)": datetime(2024, 7, 1, 10),
    r"""'it\'s "{0}"; -- \\'""": 'it\'s "{0}"; -- \\',
    "DATEDIFF('2024-03-01 00:00:01', '2024-02-28 23:59:59')": 2,
    "DATE_ADD('2024-01-31', INTERVAL 1 MONTH)": datetime(2024, 2, 29),
    "DATE '2024-1-1' - INTERVAL 90 MINUTE": datetime(2023, 12, 31, 22, 30),
    "LAST_DAY('2023-02-03')": datetime(2023, 2, 28),
    "DAYOFWEEK('2024-01-07')": 1,
    "WEEKDAY('2024-01-07')": 6,
    "TO_DAYS('2007-10-07')": 733321,
    "EXTRACT(YEAR FROM NOW())": 2001,
    "CURDATE()": datetime(2001, 9, 9),
    "DATE_FORMAT('2024-01-07 13:05:09', '%Y/%c/%d %H:%i')": "2024/1/07 13:05",
    "STR_TO_DATE('07.01.2024', '%d.%m.%Y')": datetime(2024, 1, 7),
}


def test_expressions_mean_what_they_do_in_mysql(project, ideal):
    (row,) = ideal.rows(project, f"SELECT {', '.join(EXPRESSIONS)}", now=10**9)
    assert dict(zip(EXPRESSIONS, row, strict=True)) == EXPRESSIONS


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('\ufeffselect\tPLAIN_ID -- why\r\nfrom `TA` where plain_a = "it\'s";\r\n', [(2,)]),
        (
            "SELECT * FROM (SELECT plain_id FROM ta) a JOIN (SELECT plain_id FROM tb) b USING (plain_id)",
            [(2,), (3,), (3,)],
        ),
        ("SELECT plain_id FROM tb RIGHT JOIN ta USING (plain_id) WHERE plain_b IS NULL", [(1,)]),
        ("WITH c (n) AS (SELECT plain_b FROM demo.tb) SELECT MAX(n) FROM c", [(31,)]),
        ("SELECT SUM('1.5') FROM ta", [(4.5,)]),
        ("SELECT n FROM later WHERE n > 2", [(3,)]),
        (
            "SELECT PERCENTILE_DISC(plain_a, 0), PERCENTILE_DISC(plain_a, 0.5), PERCENTILE_DISC(plain_a, 1) FROM ta",
            [("it's", "it's", "x")],
        ),
        (
            "SELECT plain_id, plain_id, COUNT(*) OVER (), LEAD(1, 9, NULL) OVER () FROM tb ORDER BY 1 LIMIT 1",
            [(2, 2, 3, None)],
        ),
        ("SELECT 1 FROM ta JOIN tb USING (plain_id) HAVING COUNT(*) = 3 AND MIN(plain_b > 0)", [(1,)]),
        ("SELECT DISTINCT 'a' FROM tb GROUP BY plain_id, 1 ORDER BY 1", [("a",)]),
        (
            "SELECT '%Y' f, DATE_FORMAT(MAX(NOW()), '%Y') FROM ta GROUP BY f ORDER BY DATE_FORMAT(MIN(NOW()), '%Y')",
            [("%Y", "1970")],
        ),
        ("SELECT plain_b FROM ta JOIN tb USING (plain_id) LIMIT 0", []),
        ("SELECT plain_id * 2 AS x, COUNT(*) c FROM tb GROUP BY x HAVING c > 1", [(6, 2)]),
        ("SELECT plain_id FROM ta UNION SELECT NULL FROM tb ORDER BY 1 DESC LIMIT 2, 5", [(1,), (None,)]),
        ("SELECT plain_a FROM ta WHERE plain_id = 1 UNION ALL SELECT NULL", [(None,), ("x",)]),
        ("(SELECT plain_b FROM tb ORDER BY 1 DESC LIMIT 2 OFFSET 1) LIMIT 1", [(30,)]),
        ("SELECT (SELECT plain_b FROM tb WHERE plain_id = 2), (SELECT plain_b FROM tb WHERE 0)", [(20, None)]),
        ("SELECT EXISTS (SELECT * FROM tb WHERE plain_b > 30) FROM ta LIMIT 1", [(True,)]),
        (
            "SELECT SUM(plain_b) OVER w, LAG(plain_b, 1, 0) OVER w, NTILE(2) OVER w,"
            " AVG(plain_b) OVER (ORDER BY plain_b ROWS 1 PRECEDING) FROM tb WINDOW w AS (ORDER BY plain_b)",
            [(20, 0, 1, 20.0), (50, 20, 1, 25.0), (81, 30, 2, 30.5)],
        ),
    ],
)
def test_queries(project, ideal, text, rows):
    views = (SqlView("later", "SELECT plain_id AS n FROM ta WHERE plain_id > 1"),)
    assert ideal.rows(project, text, project="demo", views=views, group_threshold=1) == rows


def test_columns_are_named_as_they_were_written(project):
    plan = project.plan("SELECT ta.plain_id, plain_a AS `a b`, count( * ) FROM ta GROUP BY 1, 2")
    assert [(o.name, o.type) for o in plan.outputs] == [("plain_id", "int"), ("a b", "string"), ("count( * )", "int")]


JOINED = "FROM ta JOIN tb USING (plain_id)"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("DROP TABLE ta", "DROP"),
        ("SELECT 1; SELECT 2", "more than one statement"),
        ("SELECT read_text('x')", "READ_TEXT"),
        ("SELECT * FROM read_csv('x')", "in FROM"),
        ("SELECT 1 INTO x FROM ta", "INTO"),
        ("SELECT 1 FROM ta FOR UPDATE", "FOR UPDATE"),
        ("SELECT STDDEV(plain_id) FROM ta", "STDDEV"),
        ("SELECT GROUP_CONCAT(plain_a) FROM ta", "GROUP_CONCAT"),
        ("SELECT plain_a REGEXP 'x' FROM ta", "REGEXP"),
        ("SELECT plain_id & 1 FROM ta", "&"),
        ("SELECT 2 NOT BETWEEN 3 AND 2 NOT IN (1)", "chain of comparisons"),
        ("SELECT 'a' LIKE 'a' ESCAPE 'ab'", "ESCAPE"),
        ("SELECT SUM(plain_b) OVER (ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW) FROM tb", "window frame"),
        ("SELECT EXISTS (SELECT 1 FROM tb WHERE tb.plain_id = ta.plain_id OFFSET 1) FROM ta", "aggregates or LIMIT"),
        ("SELECT 1 /*! + 1 */", "/*!"),
        ("SELECT NOW() + INTERVAL 1.5 SECOND", "INTERVAL with a fraction"),
        ("SELECT 1 FROM ta, ta t RIGHT JOIN tb ON t.plain_id = tb.plain_id", "RIGHT JOIN after a comma"),
        ("SELECT plain_id FROM ta GROUP BY 1 WITH ROLLUP", "ROLLUP"),
        ("SELECT 1 FROM ta FULL JOIN tb USING (plain_id)", "FULL JOIN"),
        ("SELECT 1 FROM ta NATURAL JOIN tb", "NATURAL JOIN"),
        ("SELECT 1 FROM ta LEFT JOIN tb ON ta.plain_id < tb.plain_id", "outer join across parties"),
        ("SELECT plain_id FROM ta EXCEPT SELECT plain_id FROM tb", "EXCEPT"),
        ("WITH RECURSIVE c AS (SELECT 1) SELECT * FROM c", "RECURSIVE"),
        ("SELECT (SELECT MAX(plain_b) FROM tb WHERE tb.plain_id = ta.plain_id) FROM ta", "correlated"),
        ("SELECT RANK() OVER (ORDER BY plain_id) IN (SELECT plain_id FROM tb) FROM ta", "window function before IN"),
        ("SELECT plain_a = plain_id FROM ta", "int and string"),
        ("SELECT SUM(plain_a) FROM ta", "SUM on a string"),
        (f"SELECT LN(encrypt_a + compare_b) > 1 {JOINED}", "LN on values that no party may see"),
        (f"SELECT SUM(encrypt_a) OVER (ORDER BY compare_b) {JOINED}", "SUM as a window function"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(project, text, named):
    with pytest.raises(Unsupported) as refusal:
        project.plan(text)
    assert named in refusal.value.message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" -- nothing", "the query is empty"),
        ("SELECT 1 FROM\nWHERE", 'syntax error in line 2, near "WHERE"'),
        ("SELECT 'open", "syntax error"),
        ("SELECT x FROM tc", 'no table "tc" (it has: ta, tb)'),
        ("SELECT tb.x FROM tb", 'no column "x" in tb (there are: plain_id, plain_b, compare_b)'),
        ("SELECT plain_id FROM ta, tb", "could be any of ta.plain_id, tb.plain_id"),
        ("SELECT 1 FROM ta, ta", "in FROM twice"),
        ("SELECT plain_a, COUNT(*) FROM ta", "ta.plain_a must be in GROUP BY"),
        ("SELECT 1 FROM ta WHERE MAX(plain_id)", "cannot be used in WHERE"),
        ("SELECT 1 ORDER BY 2", "ORDER BY 2 is not one of"),
        ("SELECT 1 UNION SELECT 1, 2", "have 1 and 2 columns"),
        ("SELECT ABS(1, 2)", "ABS takes 1 argument, not 2"),
        ("SELECT 9223372036854775808", "out of range"),
        ("SELECT YEAR('soon')", "'soon' is not a date"),
        pytest.param("SELECT " + "(" * 5000 + "1" + ")" * 5000, "nested too deeply", id="deep"),
        pytest.param("SELECT " + "NULLIF(" * 20 + "1" + ", 1)" * 20, "over 50,000 parts", id="doubling"),
        pytest.param("SELECT 1" + " " * 65_536, "the limit is 65,536", id="long"),
    ],
)
def test_a_mistake_is_named(project, text, said):
    with pytest.raises(HanseError) as refusal:
        project.plan(text)
    assert said in refusal.value.message


def test_views_cannot_loop_or_grow_without_limit(project):
    with pytest.raises(HanseError, match="in terms of itself"):
        check_view(project.query("SELECT * FROM v", views=(SqlView("v", "SELECT * FROM v"),)))
    views = [SqlView(f"v{n}", f"SELECT 1 FROM v{n + 1} a, v{n + 1} b") for n in range(40)]
    with pytest.raises(HanseError, match="over 200 times"):
        project.plan("SELECT * FROM v0", views=(*views[30:], *views[:30], SqlView("v40", "SELECT 1")))


def test_a_third_party_is_refused(project):
    project.tables.append(SqlTable("tc", "carol", "tc", (SqlColumn("id", "int"),)))
    try:
        with pytest.raises(Unsupported, match=r"3 parties \(alice, bob, carol\)"):
            project.plan("SELECT COUNT(*) FROM tb, tc")
    finally:
        project.tables.pop()
