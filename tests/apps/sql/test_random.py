"""Random queries give the rows that DuckDB finds in the pooled tables.

Each starts with no grants or random ones, and is given just those that its refusal lists.
HANSE_SQL_SEEDS=0:5000 runs other seeds.
"""

import os
import random

import duckdb
import pytest

from hanse.apps.sql.planning.builder import Builder
from hanse.apps.sql.query import Grant, Level, NotGranted, Unsupported
from tests.apps.sql import random_queries
from tests.apps.sql.parties import OTHER, Project, same_rows


def pooled(project, text, threshold):
    with duckdb.connect(config={"threads": 1, "default_null_order": "nulls_first_on_asc_last_on_desc"}) as db:
        for name, file in project.files.items():
            db.execute(f"CREATE TABLE {name} AS FROM read_parquet(?)", [str(file)])
        return db.execute(text.replace(random_queries.THRESHOLD, f"COUNT(*) >= {threshold}")).fetchall()


def check(session, folder, seed):
    """With every other seed, the planner does not move a value to a party even where the grants would let it."""
    with pytest.MonkeyPatch.context() as patch:
        if seed % 2:
            patch.setattr(Builder, "place", lambda self, rows, values: rows.frame.home or self.holder(values))
        return compare(session, folder, seed)


def compare(session, folder, seed):
    """What became of the query."""
    rng, project = random.Random(seed), Project(folder, **random_queries.tables(seed))
    text, ordered = random_queries.Queries(seed).query()
    levels = rng.choice([[Level.UNKNOWN], [Level.UNKNOWN], [Level.PLAINTEXT], [*Level, *[Level.PLAINTEXT] * 4]])
    grants = [Grant(t.name, c.name, OTHER[t.owner], rng.choice(levels)) for t in project.tables for c in t.columns]
    settings = {"issuer": rng.choice(list(OTHER)), "group_threshold": rng.choice([1, 2, 3]), "grants": tuple(grants)}
    try:
        try:
            plan = project.plan(text, **settings)
        except NotGranted as refusal:
            settings["grants"] += tuple(missing.grant for missing in refusal.missing)
            plan = project.plan(text, **settings)
    except Unsupported:
        return "unsupported"
    rows, expected = session.rows(project, text, **settings), pooled(project, text, settings["group_threshold"])
    assert same_rows(rows, expected, ordered), f"seed {seed}: {text}\n{rows}\n{expected}"
    return "shares" if plan.needs_spu else "clear"


def run(session, folder, seeds):
    first, last = map(int, os.environ.get("HANSE_SQL_SEEDS", seeds).split(":"))
    outcomes = [check(session, folder, seed) for seed in range(first, last)]
    assert outcomes.count("unsupported") <= len(outcomes) / 8
    assert min(outcomes.count("shares"), outcomes.count("clear")) > len(outcomes) / 8


@pytest.mark.long
def test_with_the_operations_of_spu_computed_in_the_open(ideal, tmp_path):
    run(ideal, tmp_path, "0:100")


@pytest.mark.spu
@pytest.mark.timeout(600)
def test_with_spu(cheetah, tmp_path):
    run(cheetah, tmp_path, "100:116")
