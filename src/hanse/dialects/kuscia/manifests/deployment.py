"""The KusciaDeployment manifest, which the Serving methods also use."""

import json
import math
import re
from dataclasses import dataclass
from fractions import Fraction

from msgspec.structs import replace

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Act, Json, Manifest, Outcome, present, timestamp
from hanse.dialects.kubernetes.conditions import cause
from hanse.dialects.kubernetes.containers import read_resources
from hanse.dialects.kuscia import contract, scql
from hanse.dialects.kuscia.manifests.kusciajob import without_bandwidth
from hanse.dialects.kuscia.manifests.names import API_VERSION, NAMESPACE
from hanse.dialects.kuscia.status import serving_state
from hanse.model import limits
from hanse.model.apps import BUILT_IN, OPERATOR, App, AppRef
from hanse.model.calls import ListDefinitions, Service, SubmitJob
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.jobs import Action, Contract, JobSpec, Party, Rollout, Rule, Task, Trigger
from hanse.model.names import DEFAULT, check_name
from hanse.model.nodes import Placement
from hanse.model.record import Origin, digest
from hanse.model.services import Availability, ListServices, ServiceDetail

KIND = "KusciaDeployment"
AFFINITY = "kuscia.secretflow/affinity-mode"

_SPREAD = {"": True, "anti-affinity": True, "affinity": False, "none": None}
_PREFIX = re.compile(r"[a-z]([-a-z0-9]{0,46}[a-z0-9])?")
_AMOUNT = re.compile(r"[0-9]{1,9}%?")
_GRACE_SECONDS = 30
_OWN_PROGRAM = "a party runs the app as its site allowed it; put this in the AppImage"


@dataclass(frozen=True)
class _Side:
    party: Party
    replicas: int | None  # None: as its app says
    strategy: tuple[str, str] | None  # the surge and the unavailable, each a count or a percentage. None: recreate


def translate(manifest: Manifest) -> Act:
    spec, name = manifest.spec, manifest.name
    if manifest.namespace not in (NAMESPACE, DEFAULT):
        manifest.metadata.note("namespace", "ignored: all Kuscia deployments share one namespace")
    with manifest.metadata.about("name"):
        check_name("a service's name", name, 63)
    if (mode := manifest.annotations.get(AFFINITY, "")) not in _SPREAD:
        raise manifest.metadata.section("annotations").error(AFFINITY, "must be none, affinity or anti-affinity")
    spec.require("initiator", "parties")
    initiator, config = spec.text("initiator"), spec.text("inputConfig")
    sides = [
        _side(fields, name, Placement(spread=_SPREAD[mode])) for fields in spec.sections("parties", limits.PARTIES)
    ]
    if all(side.party.domain != initiator for side in sides):
        raise spec.error("initiator", f"{initiator[:63]!r} must be one of the parties")
    names = [(side.party.domain, side.party.serves_as) for side in sides]
    if len(set(names)) < len(names):
        raise spec.error("parties", "two parties of one domain need different roles and service names")
    metadata = present(name=name, labels=manifest.labels, annotations=manifest.annotations)
    document = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": manifest.root.raw("spec")}
    origin = Origin(KIND, API_VERSION, json.dumps(document, ensure_ascii=False, sort_keys=True))
    draft = JobSpec(f"{name}-", initiator, (), labels=manifest.labels, service=Rollout(name), origin=origin)

    async def deploy(service: Service, warnings: list[str]) -> Outcome:
        return await _deploy(service, await _find(service, name), draft, config, sides, warnings)

    async def create(service: Service, warnings: list[str]) -> Outcome:
        if await _find(service, name):
            raise HanseError(Problem.EXISTS, f'service "{name}" already exists')
        return await _deploy(service, None, draft, config, sides, warnings)  # the hub refuses it if another is first

    return Act(deploy, create)


def _side(fields: Fields, name: str, placement: Placement) -> _Side:
    fields.require("domainID", "appImageRef")
    role, prefix, template = fields.text("role"), fields.text("serviceNamePrefix"), fields.section("template")
    if prefix and not _PREFIX.fullmatch(prefix):
        rule = 'at most 48 lower-case letters, digits and "-", with a letter first and no "-" last'
        raise fields.error("serviceNamePrefix", f"must be {rule}")
    pod, resources = template.section("spec"), {}
    pod.warn("restartPolicy", "a service's replica is always started again", unless=["Always"])
    pod.warn("affinity", f"the annotation {AFFINITY} spreads or packs replicas")
    for container in pod.sections("containers", 1):
        container.text("name")
        resources = without_bandwidth(read_resources(container), container)
        for key in container.names():
            if key not in ("name", "resources"):
                container.refuse(key, _OWN_PROGRAM)
    party = Party(
        fields.text("domainID"),
        role,
        AppRef(fields.text("appImageRef")),
        resources=resources,
        placement=placement,
        serves_as=prefix or "-".join(filter(None, (name, role))),
    )
    return _Side(party, template.integer("replicas", most=limits.REPLICAS), _strategy(template.section("strategy")))


def _strategy(fields: Fields) -> tuple[str, str] | None:
    rolling = fields.section("rollingUpdate")
    if fields.choice("type", ("RollingUpdate", "Recreate"), "RollingUpdate") == "Recreate":
        if rolling.given:
            raise fields.error("rollingUpdate", "cannot be given with the type Recreate")
        return None
    surge, unavailable = (_amount(rolling, key) for key in ("maxSurge", "maxUnavailable"))
    if not int(surge.rstrip("%")) and not int(unavailable.rstrip("%")):
        raise rolling.error("maxUnavailable", "cannot be 0 when maxSurge is 0, as no replica could ever be replaced")
    return surge, unavailable


def _amount(fields: Fields, key: str) -> str:
    amount = "25%" if (given := fields.raw(key)) is None else str(given)
    if not _AMOUNT.fullmatch(amount):
        raise fields.error(key, 'must be a count or a percentage, such as 1 or "25%"')
    return amount


async def _find(service: Service, name: str) -> ServiceDetail | None:
    try:
        return (await service.call(ListServices(name)))[0]
    except HanseError as error:
        if error.problem is not Problem.NOT_FOUND:
            raise
        return None


async def _deploy(
    service: Service, old: ServiceDetail | None, draft: JobSpec, config: str, sides: list[_Side], warnings: list[str]
) -> Outcome:
    assert draft.service is not None
    known = [app for each in await service.call(ListDefinitions("app")) if isinstance(app := each.definition, App)]
    apps = [_app_of(side.party, known, draft.initiator) for side in sides]
    roles = [app.role(side.party.role) if app else None for app, side in zip(apps, sides, strict=True)]
    if all(role and scql.is_scql(role.program.image) for role in roles):
        warnings.append(f"this is SCQL's broker, and {scql.NOTE}")
        return "unchanged"
    if built_in := next((app for app in apps if app and app.owner == BUILT_IN), None):
        raise invalid(f'app "{built_in.name}" ends when its work is done, so it cannot be a service')
    if old and old.spec.initiator != draft.initiator:
        message = f'service "{draft.service.name}" is {old.spec.initiator}\'s; delete it first, or use another name'
        raise HanseError(Problem.EXISTS, message)
    if old and service.caller.domain not in (None, draft.initiator):
        raise HanseError(Problem.FORBIDDEN, f'only {draft.initiator} can update its service "{draft.service.name}"')
    if old and old.view.state is not Availability.FAILED and old.spec.origin == draft.origin and _is_fresh(old, known):
        return "unchanged"
    counts = [
        (role.replicas if role else 1) if side.replicas is None else side.replicas
        for side, role in zip(sides, roles, strict=True)
    ]
    since = old.view.created_at.timestamp() if old else None
    await service.call(SubmitJob(_revision(draft, config, sides, counts, since), generate_name=True))
    return "configured" if old else "created"


def _app_of(party: Party, known: list[App], initiator: str) -> App | None:
    """A partner's own app cannot be seen from here, and is taken to be like the initiator's of that name."""
    owners = (party.domain, OPERATOR, initiator, BUILT_IN)
    named = (app for app in known if party.app and app.name == party.app.name and app.owner in owners)
    return min(named, key=lambda app: owners.index(app.owner), default=None)


def _is_fresh(old: ServiceDetail, known: list[App]) -> bool:
    """Whether no app has been applied anew since its revision was made."""
    versions = {(app.name, app.owner): digest(replace(app, origin=None)) for app in known}
    refs = (party.app for party in old.spec.tasks[0].parties if party.app)
    return all(versions.get((ref.name, ref.owner), ref.digest) == ref.digest for ref in refs)


def _revision(draft: JobSpec, config: str, sides: list[_Side], counts: list[int], since: float | None) -> JobSpec:
    """As many groups as the smallest party has replicas, so that every group has every party."""
    assert draft.service is not None
    if 0 in counts and any(counts):
        raise invalid("the parties of a service run together, so only all of them can have 0 replicas")
    groups = min(*counts, limits.TASKS)
    tasks = tuple(
        Task(
            f"group-{number}",
            tuple(
                replace(side.party, replicas=len(range(number, count, groups)) if groups else 1)
                for side, count in zip(sides, counts, strict=True)
            ),
            config=config,
            contracts=(Contract(contract.NAME, {contract.SERVING: draft.service.name}),),
            rules=(Rule(Trigger.FAILED, Action.RESTART_REPLICA),),
            retries=limits.RETRIES,
            grace=_GRACE_SECONDS,
        )
        for number in range(groups or 1)
    )
    strategies = [(side.strategy, count) for side, count in zip(sides, counts, strict=True) if side.strategy and count]
    surge = min((math.ceil(_share(strategy[0], count) * groups) for strategy, count in strategies), default=0)
    unavailable = min((math.floor(_share(strategy[1], count) * groups) for strategy, count in strategies), default=0)
    recreate = any(side.strategy is None for side in sides)
    rollout = Rollout(draft.service.name, groups, surge, unavailable or int(not surge), recreate, since)
    return replace(draft, tasks=tasks, service=rollout)


def _share(amount: str, replicas: int) -> Fraction:
    return min(Fraction(int(amount.rstrip("%")), 100 if amount.endswith("%") else replicas), Fraction(1))


def document_of(detail: ServiceDetail) -> Json:
    """As it was applied."""
    origin = detail.spec.origin
    try:
        document: Json = json.loads(origin.document) if origin and origin.kind == KIND else {}
        if len(document["spec"]["parties"]) == len(detail.view.parties) and "name" in document["metadata"]:
            return document
    except (KeyError, TypeError, ValueError, RecursionError):
        pass
    raise HanseError(Problem.CONFLICT, f'service "{detail.view.name}" was not made from a {KIND}')


def show(detail: ServiceDetail) -> Json:
    view, document = detail.view, document_of(detail)
    document["metadata"].update(namespace=NAMESPACE, creationTimestamp=timestamp(view.created_at))
    parties: Json = {}
    for party in view.parties:
        parties.setdefault(party.domain, {})["-".join(filter(None, (view.name, party.role)))] = {
            **present(phase=serving_state(party.state), role=party.role),
            "replicas": party.replicas,
            "updatedReplicas": party.updated,
            "availableReplicas": party.ready,
            "unavailableReplicas": max(0, party.replicas - party.ready),
        }
    code, message = cause(view)
    document["status"] = {
        **present(phase=serving_state(view.state), reason=code, message=message),
        "totalParties": len(view.parties),
        "availableParties": sum(party.ready > 0 for party in view.parties),
        "partyDeploymentStatuses": parties,
    }
    return document
