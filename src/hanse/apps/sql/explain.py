"""Says in plain words what a plan does, and what each party will learn from it."""

from hanse.apps.sql import steps
from hanse.apps.sql.planner import Plan


def explain(plan: Plan) -> str:
    issuer = plan.parties[0]
    lines = [f"{issuer} gets the result: {', '.join(output.name for output in plan.outputs)}.", _means(plan)]
    lines += [f"Note: {note}." for note in plan.notes]
    for party in plan.parties if len(plan.parties) > 1 else ():
        lines += ["", f"{party} learns", "  - the text of the query"] if party != issuer else ["", f"{party} learns"]
        lines += [f"  - {fact.replace(', for each of the totals', '')}" for fact in plan.learnt[party]]
        if plan.needs_spu:
            lines.append("  - whether a hidden number overflowed, which ends the query")
    return "\n".join(lines)


def _means(plan: Plan) -> str:
    if len(plan.parties) == 1:
        return f"It runs at {plan.parties[0]} alone, and nobody else learns anything."
    means = ["each party's own DuckDB"]
    if any(isinstance(step, steps.Match | steps.Lookup) for step in plan.steps):
        means.append("private set intersection")
    if plan.needs_spu:
        return f"It uses {', '.join(means)} and secure computation (CHEETAH), so both parties need the spu engine."
    return f"It uses {' and '.join(means)}, and no secure computation."
