"""What a job would do at this domain, for the person who is asked to approve it."""

from datetime import UTC, datetime

from hanse.model.approvals import ProgramTerms, ResultTerms, TableTerms, TaskTerms, Terms
from hanse.model.apps import BUILT_IN
from hanse.model.calls import JobDetail
from hanse.model.jobs import Party, Task
from hanse.model.record import Record, digest
from hanse.site.approval.runs import KnownRun
from hanse.site.policy.rules import content_of
from hanse.site.tables.catalogue import Catalogue

_ANY_APP = "The app is given these tables whole. What the other parties learn is up to the app."


class _Shown(Record, frozen=True):
    job_id: str
    run: int
    spec: str


def terms_digest(job: JobDetail) -> str:
    return digest(_Shown(job.view.id, job.view.run, digest(job.spec)))


def terms_of(job: JobDetail, run: KnownRun | None, catalogue: Catalogue) -> Terms:
    spec = job.spec
    return Terms(
        name=spec.full_name,
        run=job.view.run,
        digest=terms_digest(job),
        initiator=spec.initiator,
        tasks=tuple(_task(task, catalogue) for task in spec.tasks if catalogue.domain in task.domains),
        approved_by=(run.approved_by or None) if run else None,
        expires_at=datetime.fromtimestamp(run.expires_at, UTC) if run else None,
        signatures=tuple(run.signatures.values()) if run else (),
    )


def _task(task: Task, catalogue: Catalogue) -> TaskTerms:
    own = [party for party in task.parties if party.domain == catalogue.domain]
    built_in = {party.app.name if party.app and party.app.owner == BUILT_IN else "" for party in own}
    keys, disclosure = _psi(task) if built_in <= {"psi", "secretflow-image"} else ({}, _ANY_APP)
    tables = []
    for number, table in enumerate(task.inputs):
        if catalogue.domain in table.domains:
            columns = catalogue.get(table.name).columns if (exists := catalogue.has(table.name)) else ()
            tables.append(TableTerms(table.name, tuple(c.name for c in columns), keys.get(number, ()), exists))
    results = tuple(ResultTerms(output.domain, output.name) for output in task.outputs)
    programs = tuple(map(_program, own))
    return TaskTerms(task.name, task.domains, programs, tuple(tables), results, disclosure, task.config)


def _program(party: Party) -> ProgramTerms:
    program, app = party.program, party.app.name if party.app else ""
    command = (*program.command, *program.args)
    return ProgramTerms(party.role, app, content_of(program), command, program.image, party.replicas, party.queue)


def _psi(task: Task) -> tuple[dict[int, tuple[str, ...]], str]:
    """From the config, which is what the app obeys. The outputs that a job lists for others prove nothing."""
    from hanse.apps.psi.config import read_plan
    from hanse.apps.psi.plan import Duplicates

    plan = read_plan(task.config)
    receivers = plan.receiving([table.domains[0] for table in task.inputs if table.domains] or task.domains)
    what = "how many keys match" if plan.size_only else "which of its own keys match"
    if not plan.size_only and any(side.duplicates is Duplicates.JOIN for side in plan.sides):
        what += ", and how many rows the others have of each"
    if plan.padded:
        what += ", and how many rows take part at the others"
    who = receivers[0] if len(receivers) == 1 else f"Each of {', '.join(receivers)}"
    disclosure = f"{who} learns {what}. Every party learns how many keys the others have. No other column is sent."
    if len(task.domains) > 2:
        disclosure += " With more than two parties, some also learn how many keys the others share."
    return {number: side.keys for number, side in enumerate(plan.sides)}, disclosure
