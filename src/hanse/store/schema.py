"""The tables as they are today. The migrations create them, and a test checks that the two agree."""

import sqlalchemy as sa

site = sa.MetaData()
hub = sa.MetaData()

records = sa.Table(
    "records",
    site,
    sa.Column("shelf", sa.String, primary_key=True),
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
records.to_metadata(hub)

# The columns besides `state` repeat parts of it, for the indexes.
jobs = sa.Table(
    "jobs",
    hub,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False, unique=True),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Column("phase", sa.String, nullable=False),
    sa.Column("finished", sa.Boolean, nullable=False),
    sa.Column("deleted_at", sa.Float),
    sa.Column("expires_at", sa.Float),
    sa.Column("state", sa.LargeBinary, nullable=False),
    sa.Index("ix_jobs_phase", "phase", "number"),
)
for _column in (jobs.c.deleted_at, jobs.c.expires_at):
    _set = _column.is_not(None)
    sa.Index(f"ix_jobs_{_column.name}", _column, sqlite_where=_set)

# Apart from the state, which is rewritten at every step.
specs = sa.Table(
    "specs",
    hub,
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("spec", sa.LargeBinary, nullable=False),
)

# A row for each domain of a job. The newest row with a name holds that name, unless its job was deleted.
names = sa.Table(
    "names",
    hub,
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("domain", sa.String, primary_key=True),
    sa.Column("namespace", sa.String, nullable=False),
    sa.Column("name", sa.String, nullable=False),
    sa.Index("ix_names_name", "name", "namespace", "domain", "number"),
    sa.Index("ix_names_domain", "domain", "number", "namespace", "name"),
)
