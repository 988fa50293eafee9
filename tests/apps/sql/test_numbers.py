"""Values at the edges, on shares. Neither party may see the other's, so the planner has no other way."""

import math
import random

import pytest

from hanse.apps.failures import Failure
from hanse.apps.sql.query import Level
from tests.apps.sql.parties import Project, same_rows

MOST = 2**63 - 1


def pairs(folder, rows, level=Level.PLAINTEXT_AFTER_AGGREGATE):
    ids, (x, y) = list(range(len(rows))), zip(*rows, strict=True)
    return Project(folder, levels={"x": level, "y": level}, ta={"plain_id": ids, "x": x}, tb={"plain_id": ids, "y": y})


def each(session, folder, expression, rows, level=Level.PLAINTEXT_AFTER_AGGREGATE):
    """The expression's value for each pair of alice's x and bob's y."""
    project = pairs(folder, rows, level)
    text = f"SELECT plain_id, MAX({expression}) FROM ta JOIN tb USING (plain_id) GROUP BY 1"
    assert project.plan(text, group_threshold=1).needs_spu
    return [value for _, value in session.rows(project, text, group_threshold=1)]


@pytest.mark.parametrize(
    ("expression", "cases"),
    [
        ("x + y", {(MOST, -MOST - 1): -1, (MOST - 1, 1): MOST, (1, None): None}),
        ("x * y", {(-(2**32), 2**31): -(2**63), (3037000499, 3037000499): 3037000499**2, (None, MOST): None}),
        ("x DIV y", {(MOST, 1): MOST, (-7, 2): -3, (-MOST - 1, MOST): -1, (1, 0): None, (5, -MOST): 0}),
        ("x % y", {(-7, 2): -1, (7.5, -2): 1.5, (1, 0): None}),
        ("x * y", {(1.5, -2.0): -3.0, (9e15, 0.5): 4.5e15, (-0.25, -0.25): 0.0625}),
        ("x / y", {(6, 3): 2.0, (1, 10): 0.1, (-9e15, -3): 3e15, (1, 0): None, (1, 2**-20): 2.0**20}),
        ("y / (x + y)", {(1, 3): 0.75, (9, 1): 0.1, (2, -2): None, (-(2**52) + 1, 2**52): 2.0**52}),
        ("FLOOR(x - y) + CEIL(y - x) + ABS(x - y)", {(0.5, 2.0): 1.5, (3.0, 1.0): 2.0}),
        ("IF(x < y, x, y)", {("a", "a\0"): "a", ("é" * 40, "é" * 39 + "z"): "é" * 39 + "z", ("", None): None}),
    ],
)
def test_results_are_exact(session, tmp_path, expression, cases):
    assert each(session, tmp_path, expression, list(cases)) == list(cases.values())


def test_roots_powers_and_distances(ideal, tmp_path):
    rows = [(3.0, 1.0), (0.0, 2.0), (8e15, 1e15 - 1), (0.01, 0.0), (-3.0, 1.0)]
    roots = each(ideal, tmp_path, "SQRT(x + y)", rows)
    assert same_rows([roots], [[2.0, 2**0.5, (9e15 - 1) ** 0.5, 0.1, None]], tolerance=1e-12)
    assert each(ideal, tmp_path, "POW(x - y, 3) * SIGN(x + y)", [(1.0, 3.5), (1.0, -3.0)]) == [-15.625, -64]
    project = pairs(tmp_path, [(0.0, 90.0), (30.0, -30.0)], Level.PLAINTEXT_AFTER_COMPARE)
    rows = ideal.rows(project, "SELECT GEODIST(0, x, 0, y, 180) FROM ta JOIN tb USING (plain_id)")
    assert same_rows(rows, [(60 * math.pi,), (90 * math.pi,)], tolerance=1e-12)


@pytest.mark.parametrize("count", [3, 51, pytest.param(401, marks=pytest.mark.long)])
def test_long_division_is_right_for_columns_of_any_length(ideal, tmp_path, count):
    rng = random.Random(count)
    rows = [
        (rng.randrange(-(2**50), 2**50) >> rng.randrange(50), rng.randrange(1, 2**50) >> rng.randrange(40))
        for _ in range(count)
    ]
    project = pairs(tmp_path, rows)
    text = "SELECT SUM(x / (ABS(x) + y + 1)), SUM(x DIV (y + 1)), SUM(x % (y + 1)) FROM ta JOIN tb USING (plain_id)"
    wholes = [abs(x) // (y + 1) * (-1 if x < 0 else 1) for x, y in rows]
    rests = [x - whole * (y + 1) for (x, y), whole in zip(rows, wholes, strict=True)]
    expected = [(math.fsum(x / (abs(x) + y + 1) for x, y in rows), sum(wholes), sum(rests))]
    assert same_rows(ideal.rows(project, text), expected, tolerance=1e-11)


def test_doubles_of_the_two_parties_compare_exactly_at_any_size(session, tmp_path):
    rows = [(0.1, math.nextafter(0.1, 1)), (1e-300, 2e-300), (-1e300, 1e300), (-0.0, 0.0), (1e300, -1e-300)]
    found = each(session, tmp_path, "x < y", rows, Level.PLAINTEXT_AFTER_AGGREGATE)
    assert found == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("expression", "row", "said"),
    [
        ("x + y", (MOST, 1), "overflow"),
        ("x * y", (2**32, 2**31), "overflow"),
        ("x * y * y * y > 0", (2**32, 2**32), "overflow"),  # it would wrap to zero
        ("x * y * y * y * y > 0", (2.0**40, 2.0**40), "overflow"),
        ("x + y", (1e16, 1.0), "overflow"),
        ("x / (y - x)", (1.0, 1 + 2**-40), "underflow"),
        ("(x * y) / (y - x)", (2.0**25, 2.0**25 + 2**-12), "overflow"),
        ("x * y", (1e-12, 1e12), "underflow"),
    ],
)
def test_overflow_on_shares_is_an_error(ideal, tmp_path, expression, row, said):
    with pytest.raises(Failure, match=said):
        each(ideal, tmp_path, expression, [row])


@pytest.mark.parametrize(
    "expression",
    ["x + 1", "SUM(x)", "ABS(-x - 1)", "x * 1e300 > 0", "POW(x, 99) - POW(x, 99)", "NOW() + INTERVAL 9000 YEAR"],
)
def test_overflow_in_the_clear_is_an_error(ideal, tmp_path, expression):
    with pytest.raises(Failure, match="overflow"):
        ideal.rows(pairs(tmp_path, [(MOST, 1), (MOST, 1)]), f"SELECT {expression} FROM ta")


def test_many_groups_of_one_party_take_the_permutation_network(session, tmp_path):
    rng = random.Random(1)
    rows = [(rng.randrange(40), rng.choice([None, rng.uniform(-1e9, 1e9)])) for _ in range(150)]
    groups = {key: [y for x, y in rows if x == key] for key, _ in rows}
    known = {key: [y for y in ys if y is not None] for key, ys in groups.items() if len(ys) >= 2}
    expected = [(key, sum(ys) if ys else None, min(ys, default=None), len(ys)) for key, ys in known.items()]
    text = "SELECT x, SUM(y), MIN(y), COUNT(y) FROM ta JOIN tb USING (plain_id) GROUP BY x"
    assert len(expected) > 2 * len(rows).bit_length()
    assert same_rows(session.rows(pairs(tmp_path, rows), text, group_threshold=2), expected, tolerance=1e-12)
