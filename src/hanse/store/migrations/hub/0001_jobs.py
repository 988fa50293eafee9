"""The hub's records and jobs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "records",
        sa.Column("shelf", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False, unique=True),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
        sa.Column("phase", sa.String, nullable=False),
        sa.Column("finished", sa.Boolean, nullable=False),
        sa.Column("deleted_at", sa.Float),
        sa.Column("expires_at", sa.Float),
        sa.Column("state", sa.LargeBinary, nullable=False),
    )
    for column in ("deleted_at", "expires_at"):
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"ix_jobs_{column}", "jobs", [column], sqlite_where=is_set)
    op.create_table(
        "specs",
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("spec", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "names",
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("domain", sa.String, primary_key=True),
        sa.Column("namespace", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
    )
    op.create_index("ix_names_name", "names", ["name", "namespace", "domain", "number"])
