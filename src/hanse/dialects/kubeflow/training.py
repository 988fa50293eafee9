"""What Kubeflow's kinds share: replica specs, restart policies, the run policy and the status."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Json, Manifest, present, timestamp
from hanse.dialects.kubernetes.conditions import cause, condition, last_change
from hanse.dialects.kubernetes.pods import Framework, read_pod
from hanse.dialects.kubernetes.quantities import read_amounts
from hanse.dialects.kubernetes.workloads import TASK, Workload
from hanse.model import limits
from hanse.model.calls import JobDetail
from hanse.model.jobs import Action, Contract, JobSpec, Party, Rule, Task, Trigger
from hanse.model.names import check_name
from hanse.model.reasons import Code
from hanse.model.views import Phase

_SIGNALS = tuple(range(128, 256))  # the statuses that restartPolicy ExitCode retries
_LINGER = 5  # seconds


@dataclass(frozen=True)
class Trainer:
    """How one kind spells its replicas."""

    key: str
    types: tuple[str, ...]
    framework: Framework
    restart_policy: str = "Never"  # by default


class Training:
    """A job being translated. A kind adjusts `parties`, by lower-case replica type, and then calls `job`."""

    def __init__(self, manifest: Manifest, trainer: Trainer) -> None:
        with manifest.metadata.about("name"):
            check_name("the name", manifest.name.rstrip("-."), 63)
        manifest.spec.require(trainer.key)
        self._policy = manifest.spec.section("runPolicy")
        self._scheduling = self._policy.section("schedulingPolicy")
        self._workload = Workload(manifest, self._scheduling.text("queue"), self._scheduling.text("priorityClass"))
        self._restart_policies: dict[str, str] = {}
        self.specs = manifest.spec.section(trainer.key)
        self.parties: dict[str, Party] = {}
        self._spellings = {name.lower(): name for name in self.specs.names()}
        for kind in trainer.types:
            replica = self.specs.section(self._spellings.get(kind.lower(), kind))
            if replica.given:
                self._add(kind.lower(), replica, trainer)
        if not self.parties:
            raise self.specs.error("", f"needs at least one replica of {' or '.join(trainer.types)}")

    def _add(self, role: str, replica: Fields, trainer: Trainer) -> None:
        replicas = replica.integer("replicas", 1, most=1 if role in ("master", "chief") else limits.REPLICAS)
        pod = read_pod(self._workload.manifest, replica, role, replicas, trainer.framework)
        policy = replica.choice("restartPolicy", ("Always", "OnFailure", "Never", "ExitCode"), trainer.restart_policy)
        pod.spec.warn("restartPolicy", f"{replica.path}.restartPolicy decides, and is {policy}", unless=[policy])
        if policy == "Always":
            replica.note("restartPolicy", "taken as OnFailure: a replica that succeeds is not started again")
        if replicas:
            self._restart_policies[role] = policy
            self.parties[role] = self._workload.party(pod, replicas, ())

    def ends_with(self, role: str, *, index: int | None = None, any_one: bool = False) -> None:
        """The job succeeds when this role has: all its replicas, the one of that index, or any one."""
        rule = Rule(Trigger.ROLE_SUCCEEDED, Action.SUCCEED)
        if index is not None or any_one:
            rule = Rule(Trigger.SUCCEEDED, Action.SUCCEED, indexes=() if index is None else (index,))
        self.parties[role] = replace(self.parties[role], rules=(rule,))

    def job(self, contract: Contract, restart: Action, expendable: str = "") -> JobSpec:
        """`restart` is what a retry starts again. A replica of the role `expendable` may fail for good."""
        policy = self._policy
        parties = tuple(
            replace(party, rules=party.rules + _rules(self._restart_policies[role], restart, role == expendable))
            for role, party in self.parties.items()
        )
        gang = sum(party.replicas if party.minimum is None else party.minimum for party in parties)
        self._scheduling.integer("minAvailable")
        self._scheduling.warn("minAvailable", f"the framework needs {gang} replicas to start", unless=[gang])
        read_amounts(self._scheduling, "minResources")
        self._scheduling.warn("minResources", "the gang needs what its replicas ask for")
        # Upstream this bounds how long part of a gang holds nodes before it tries again. It never ends the job.
        self._scheduling.integer("scheduleTimeoutSeconds")
        self._scheduling.warn("scheduleTimeoutSeconds", "a gang holds nothing while it waits", unless=[0])
        policy.warn("managedBy", "hanse runs the job itself", unless=["kubeflow.org/training-operator"])
        # With "None", upstream leaves the other pods running after success. Here they get a moment to end.
        cleans = policy.choice("cleanPodPolicy", ("All", "Running", "None"), "None") != "None"
        task = Task(
            TASK,
            parties,
            contracts=(contract,),
            retries=policy.integer("backoffLimit", limits.RETRIES),
            deadline=policy.integer("activeDeadlineSeconds", least=1, most=limits.SECONDS),
            linger=0 if cleans else _LINGER,
        )
        return self._workload.job(task, policy.integer("ttlSecondsAfterFinished"), self._workload.suspended(policy))


def _rules(policy: str, restart: Action, expendable: bool) -> tuple[Rule, ...]:
    give_up = Rule(Trigger.FAILED, Action.CARRY_ON if expendable else Action.FAIL)
    if policy == "Never":
        return (give_up,)
    if policy == "ExitCode":
        return (Rule(Trigger.FAILED, restart, _SIGNALS), give_up)
    return (Rule(Trigger.FAILED, restart),)


def show_job(types: Mapping[str, str], document: Json, detail: JobDetail) -> None:
    """`types` gives each role's replica type."""
    view, kind = detail.view, document["kind"]
    code, message = cause(view)
    match view.phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.STARTING:
            state = "Restarting" if code == Code.BACK_OFF else ""
        case Phase.RUNNING:
            state = "Running"
        case Phase.SUSPENDED:
            state = "Suspended"
        case Phase.SUCCEEDED:
            state = "Succeeded"
        case Phase.FAILED | Phase.CANCELLED | Phase.REJECTED:
            state = "Failed"
    # Readers take the last condition for the job's state, so a job that only waits ends with Created.
    conditions = [condition("Created", True, view.created_at, f"{kind}Created", "" if state else message)]
    if view.started_at and state not in ("", "Running"):
        conditions.append(condition("Running", False, last_change(view), f"{kind}Running"))
    if state:
        conditions.append(condition(state, True, last_change(view), f"{kind}{state}", message))
    spec = document["spec"]
    spec["runPolicy"] = (spec.get("runPolicy") or {}) | {"suspend": view.phase is Phase.SUSPENDED}
    document["status"] = present(
        conditions=[each | {"lastUpdateTime": each["lastTransitionTime"]} for each in conditions],
        replicaStatuses={
            types[party.role]: present(active=party.active, succeeded=party.succeeded, failed=party.failed)
            for party in view.tasks[0].parties
        },
        startTime=timestamp(view.started_at),
        completionTime=timestamp(view.finished_at),
    )
