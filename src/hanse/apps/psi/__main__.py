"""The PSI app's process: `python -m hanse.apps.psi CONFIG`, as an agent starts it."""

from hanse.apps.progress import Progress
from hanse.apps.psi.party import intersect
from hanse.apps.psi.setup import PsiSetup, read_setup
from hanse.apps.replica import Success, run_replica
from hanse.apps.session import Session


def _steps(setup: PsiSetup, session: Session, progress: Progress) -> Success:
    report = intersect(setup, session, progress)
    return Success(report.in_full(setup), report.note(setup))


if __name__ == "__main__":
    run_replica("psi", read_setup, _steps)
