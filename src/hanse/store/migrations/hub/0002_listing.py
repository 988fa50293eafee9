"""Indexes for listing jobs by phase, by domain and by a part of their names."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("ix_jobs_phase", "jobs", ["phase", "number"])
    op.create_index("ix_names_domain", "names", ["domain", "number", "namespace", "name"])
