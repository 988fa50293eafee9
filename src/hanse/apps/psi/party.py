"""One party's PSI from start to end."""

from hanse.apps.progress import Progress
from hanse.apps.psi.agreement import agree
from hanse.apps.psi.matching import Matching
from hanse.apps.psi.plan import Engine, Join
from hanse.apps.psi.report import Report, write_numbers
from hanse.apps.psi.result import Matches, write_result
from hanse.apps.psi.rows import load_rows
from hanse.apps.psi.setup import PsiSetup
from hanse.apps.session import Session

_READ, _MATCHED = 0.1, 0.9  # of the whole job


def intersect(setup: PsiSetup, session: Session, progress: Progress) -> Report:
    plan, mesh, work, spu = setup.plan, session.mesh, session.work, session.spu
    choice, salt = agree(setup, mesh)
    if choice.engine == Engine.SPU:
        spu.start()  # it loads and connects while the table is being read
    table, counts = load_rows(setup, work, salt)
    progress(_READ)
    matching = Matching(setup, session, choice, counts, lambda part: progress(_READ + part * (_MATCHED - _READ)))

    if plan.size_only:
        size = matching.count()
        mesh.finish()
        if size is not None:
            write_numbers(setup.outputs[plan.output], size=size)
        return Report(choice, counts, size, None, tuple(table.warnings))

    keys = matching.match()
    # A bare difference has no row that stands for another party's, so nobody needs another's counts.
    repeated = (plan.padded or plan.join != Join.DIFFERENCE) and matching.share_repeats()
    row_counts = {
        party: matching.share_row_count(party) or 0 for party in plan.keeping_unmatched(setup.parties) if plan.padded
    }
    mesh.finish()
    spu.stop()
    progress(_MATCHED)
    if keys is None:
        return Report(choice, counts, None, None, tuple(table.warnings))
    written = write_result(setup, work, table, Matches(keys, repeated, row_counts))
    report = Report(choice, counts, keys, written, tuple(table.warnings))
    if plan.report in setup.outputs:
        report.write(setup.outputs[plan.report])
    return report
