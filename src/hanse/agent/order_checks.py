"""Keeping the hub's places and starts within the task that the site admitted."""

from collections.abc import Iterable

from hanse.agent.refusals import Refusal
from hanse.model.jobs import Action, Task
from hanse.model.nodes import domain_of
from hanse.model.orders import Work
from hanse.model.reasons import Code


def check_places(work: Work) -> None:
    """The site has judged only its own parties' programs, so no other party may sit on its nodes."""
    parties = work.task.parties
    for place in work.places:
        if not (0 <= place.party < len(parties) and 0 <= place.index < parties[place.party].indexes):
            raise Refusal(Code.NOT_ALLOWED, "the hub placed a replica that the task does not have")
        if (domain := parties[place.party].domain) != domain_of(place.node):
            raise Refusal(Code.NOT_ALLOWED, f"the hub placed a replica of {domain} on {place.node[:130]}")


def check_once(task: Task, party: int, serials: Iterable[int]) -> None:
    """`serials` are all that one index has had in this attempt. The site counts attempts, and does not see these."""
    own = task.parties[party]
    restarts = any(rule.action in (Action.RESTART_REPLICA, Action.RESTART_ROLE) for rule in (*own.rules, *task.rules))
    elastic = own.least < own.replicas or own.completions is not None
    if len(task.domains) > 1 and not restarts and not elastic and len(set(serials)) > 1:
        raise Refusal(Code.NOT_ALLOWED, "the hub ordered a replica to run again, which this task never does")
