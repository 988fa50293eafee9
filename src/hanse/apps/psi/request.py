"""The body of POST /hanse/v1/psi, and the job that it stands for."""

import msgspec

from hanse.apps.psi.plan import Duplicates, Engine, Join, Normalisation, Plan, Protocol, Side, Unicode, check_plan
from hanse.dialects.kuscia.contract import KUSCIA_CONTRACT
from hanse.model.apps import AppRef
from hanse.model.errors import invalid
from hanse.model.jobs import Input, JobSpec, Output, Party, Task
from hanse.model.names import check_loose_name, check_name
from hanse.model.record import Record

NAME_PREFIX = "psi-"


class PsiTable(Record, frozen=True, forbid_unknown_fields=True):
    domain: str
    table: str
    keys: tuple[str, ...]


class PsiRequest(Record, frozen=True, forbid_unknown_fields=True):
    tables: tuple[PsiTable, ...]
    output: str  # the table that each receiver gets
    name: str = ""  # of the job. If empty, the spec's name is a prefix for the hub to complete
    receivers: tuple[str, ...] = ()  # empty: every party
    join: Join = Join.INNER
    duplicates: Duplicates = Duplicates.REFUSE
    size_only: bool = False  # the output is one row, with the column `size`
    trim: bool = True
    unicode: Unicode = Unicode.NFC
    fold_case: bool = False
    engine: Engine | None = None
    protocol: Protocol | None = None


def psi_job(request: PsiRequest, initiator: str) -> JobSpec:
    domains = [check_name("domain", table.domain) for table in request.tables]
    plan = Plan(
        version=1,
        sides=tuple(Side(table.keys, request.duplicates) for table in request.tables),
        output=check_loose_name("output", request.output),
        receivers=request.receivers,
        join=request.join,
        size_only=request.size_only,
        normalisation=Normalisation(request.trim, request.unicode, request.fold_case),
        engine=request.engine,
        protocol=request.protocol,
    )
    check_plan(plan, domains)
    receivers, keeping = plan.receiving(domains), plan.keeping_unmatched(domains)
    if keeping and not set(keeping) & set(receivers):
        raise invalid(f"a {plan.join} join keeps the unmatched rows of {keeping[0]}, which is not a receiver")
    task = Task(
        name="psi",
        parties=tuple(Party(domain, app=AppRef("psi")) for domain in domains),
        config=msgspec.json.encode(plan).decode(),
        contracts=(KUSCIA_CONTRACT,),
        inputs=tuple(Input(check_loose_name("table", table.table), (table.domain,)) for table in request.tables),
        one_input_each=True,
        outputs=tuple(Output(domain, plan.output, f"{plan.output}.csv") for domain in receivers),
    )
    return JobSpec(name=request.name or NAME_PREFIX, initiator=initiator, tasks=(task,))
