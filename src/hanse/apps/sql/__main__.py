"""The SQL app's process: `python -m hanse.apps.sql CONFIG`, as an agent starts it."""

from hanse.apps.progress import Progress
from hanse.apps.replica import Success, run_replica
from hanse.apps.session import Session
from hanse.apps.sql.engine.party import SqlSetup, read_setup, run_query


def _steps(setup: SqlSetup, session: Session, progress: Progress) -> Success:
    run_query(setup, session, progress)
    return Success("this party's part of the query is done")


if __name__ == "__main__":
    run_replica("sql", read_setup, _steps)
