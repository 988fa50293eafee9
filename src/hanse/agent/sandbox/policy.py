"""Decides how an attempt is confined, from the site's policy and what the host offers."""

from msgspec.structs import replace

from hanse.agent.images import untagged
from hanse.agent.refusals import Refusal
from hanse.agent.runtimes.runtime import Command
from hanse.agent.sandbox import cgroups, host
from hanse.dialects.kuscia.secretflow import is_secretflow
from hanse.model.apps import Program
from hanse.model.confinement import Confinement
from hanse.model.jobs import Party
from hanse.model.orders import Work
from hanse.model.reasons import Code
from hanse.model.resources import CPU, MEMORY

_SEE_DOCTOR = "see `hanse doctor` on that node"


def _trusts_its_network(program: Program) -> bool:
    """SecretFlow listens on every interface, and unpickles what any caller sends."""
    return is_secretflow(program)


def _trusting_images(work: Work, domain: str) -> list[str]:
    programs = (party.program for party in work.task.parties if party.domain == domain)
    return [program.image for program in programs if _trusts_its_network(program)]


def wants_isolation(work: Work, domain: str, policy: Confinement) -> bool:
    is_joint = work.initiator != domain or work.task.domains != (domain,)
    return policy.jobs == "all" or (policy.jobs == "joint" and (is_joint or bool(_trusting_images(work, domain))))


def allow_unisolated(work: Work, domain: str, policy: Confinement, why_not: str, remedy: str) -> None:
    """Raises Refusal if it is unsafe on the host's network, and the policy has not consented to that."""
    for image in _trusting_images(work, domain):
        if not {image, untagged(image)} & set(policy.unisolated):
            raise Refusal(
                Code.NOT_ALLOWED,
                f"SecretFlow runs code for anyone who reaches its ports, and {domain} {why_not}",
                f'{remedy}, or consent by listing "{image}" under sandbox.unisolated in the policy',
            )


def is_sandboxed(work: Work, domain: str, policy: Confinement) -> bool:
    """Raises Refusal if the attempt may not run with what this host can do."""
    if "limits" in policy.require and (problem := cgroups.find().problem):
        raise Refusal(
            Code.NOT_ALLOWED, f"{domain} requires limits, which its node cannot enforce: {problem}", _SEE_DOCTOR
        )
    if not wants_isolation(work, domain, policy):
        problem = "its policy turns the sandbox off"
    elif not (problem := host.bubblewrap().problem):
        return True
    elif "sandbox" in policy.require:
        raise Refusal(Code.NOT_ALLOWED, f"{domain} requires a sandbox, but {problem}", _SEE_DOCTOR)
    allow_unisolated(work, domain, policy, f"cannot isolate it: {problem}", "use the sandbox")
    return False


def limited(command: Command, party: Party, policy: Confinement) -> Command:
    """Unchanged if it has no limits, or the host can enforce none."""
    limits = (party.resources if policy.cap_at_requests else {}) | party.program.limits
    if not (limits.get(CPU) or limits.get(MEMORY)) or (found := cgroups.find()).problem:
        return command
    return replace(command, cgroups=found.settings(limits))
