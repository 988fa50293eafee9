"""What one party of a PSI is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hanse.apps.failures import Failure
from hanse.apps.psi.config import read_plan
from hanse.apps.psi.plan import Plan, Side, check_plan
from hanse.apps.start import Setup, Start
from hanse.model.tables import StagedInput


@dataclass(frozen=True, kw_only=True)
class PsiSetup(Setup):
    """Its `parties` are in the order of their tables."""

    plan: Plan
    table: StagedInput
    outputs: Mapping[str, Path]

    def side(self, party: str) -> Side:
        return self.plan.sides[self.parties.index(party)]

    @property
    def receivers(self) -> tuple[str, ...]:
        return self.plan.receiving(self.parties)

    @property
    def leader(self) -> str:
        """The receiver that the engine gives the result to."""
        return self.receivers[0]


def read_setup(start: Start) -> PsiSetup:
    plan, domains, inputs = read_plan(start.config), start.domains, start.tables.inputs
    check_plan(plan, domains)
    owners = tuple(domain for table in inputs for domain in table.domains)
    if len(inputs) != len(domains) or sorted(owners) != sorted(domains):
        raise Failure(f"a PSI takes one table from each of {', '.join(domains)}; its tables are at {', '.join(owners)}")
    me = start.me
    if me in plan.receiving(owners) and plan.output not in start.outputs:
        raise Failure(f'{me} is a receiver, but the task gives it no output "{plan.output}"')
    return PsiSetup(
        me=me,
        parties=owners,
        control=start.ports("fed"),
        spu=start.ports("spu"),
        engines=start.engines,
        plan=plan,
        table=inputs[owners.index(me)],
        outputs=start.outputs,
    )
