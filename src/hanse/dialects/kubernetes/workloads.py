"""What every dialect's jobs share around their pods: queue, priority, and the labels that Kueue and Volcano read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from hanse.dialects.fields import INT32, Fields, closest
from hanse.dialects.kinds import Manifest
from hanse.dialects.kubernetes.pods import Pod, pod_contract
from hanse.model.jobs import JobSpec, Party, Rule, Task
from hanse.model.names import DEFAULT

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"
_DEADLINE_LABEL = "kueue.x-k8s.io/max-exec-time-seconds"
_QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
_PREEMPTABLE = "volcano.sh/preemptable"
_BUILT_IN_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

TASK = "main"


@dataclass
class Workload:
    """Collects a job's pods, and makes the job of one task."""

    manifest: Manifest
    queue: str = ""
    priority_class: str = ""
    for_kueue: bool = True  # Kueue manages this kind, so a LocalQueue named "default" takes it if it names no queue
    pods: list[Pod] = field(default_factory=list)
    _read: set[str] = field(default_factory=set)

    def mark(self, name: str) -> tuple[Fields, str] | None:
        """Finds a label or annotation, on the job or else on a pod: the mapping that has it, and its value."""
        self._read.add(name)
        return next(((marks, marks.text(name)) for marks in self._marks() if marks.has(name)), None)

    def marked_number(self, name: str, most: int = INT32) -> int | None:
        if found := self.mark(name):
            marks, text = found
            if not (text.isdecimal() and len(text) < 11 and 1 <= int(text) <= most):
                raise marks.error(name, f"must be a whole number from 1 to {most}")
            return int(text)
        return None

    def marked_text(self, name: str) -> str:
        found = self.mark(name)
        return found[1] if found else ""

    def party(self, pod: Pod, replicas: int, rules: Sequence[Rule]) -> Party:
        self.pods.append(pod)
        return Party(
            self.manifest.domain,
            pod.role,
            program=pod.program,
            resources=pod.resources,
            replicas=replicas,
            placement=pod.placement,
            rules=tuple(rules),
        )

    def suspended(self, owner: Fields) -> bool:
        """Files for Kueue say `suspend: true` to mean "until there is room", and Kueue lifts it."""
        if not owner.flag("suspend"):
            return False
        if not self.marked_text(QUEUE_LABEL):
            return True
        if not self.manifest.metadata.text("name") or self.manifest.is_template:
            owner.note("suspend", "lifted, as Kueue does: the job starts when its queue has room")
            return False
        owner.note("suspend", "Kueue would lift this; here the job waits for `hanse resume`, or an apply without it")
        return True

    def job(self, task: Task, ttl: int | None, suspended: bool = False) -> JobSpec:
        queue, alias = self._queue_and_alias()
        deadlines = [each for each in (task.deadline, self.marked_number(_DEADLINE_LABEL)) if each]
        task = replace(
            task,
            parties=tuple(replace(party, queue=queue, queue_alias=alias) for party in task.parties),
            contracts=(pod_contract(self.pods), *task.contracts),
            deadline=min(deadlines, default=None),
            grace=max(pod.grace for pod in self.pods),
        )
        priority_class = self._priority_class()
        preemptible = self.marked_text(_PREEMPTABLE).lower() not in ("false", "f", "0")
        self._warn_of_other_marks()
        return JobSpec(
            self.manifest.name,
            self.manifest.domain,
            (task,),
            self.manifest.namespace,
            priority=_BUILT_IN_PRIORITIES.get(priority_class, 0),
            priority_class="" if priority_class in _BUILT_IN_PRIORITIES else priority_class,
            preemptible=preemptible,
            suspended=suspended,
            ttl=ttl,
            labels=self.manifest.labels,
        )

    def _queue_and_alias(self) -> tuple[str, str]:
        annotated, alias = self.marked_text(_QUEUE_ANNOTATION), self.marked_text(QUEUE_LABEL)
        queue = self.queue or annotated
        if annotated not in ("", queue) or (alias and queue not in ("", DEFAULT)):
            mark = QUEUE_LABEL if annotated in ("", queue) else _QUEUE_ANNOTATION
            marks = next(marks for marks in self._marks() if marks.has(mark))
            raise marks.error(mark, f'conflicts with the queue "{queue}"')
        return queue or DEFAULT, alias or (DEFAULT if self.for_kueue and not queue else "")

    def _priority_class(self) -> str:
        names = [self.marked_text(_PRIORITY_LABEL), self.priority_class]
        chosen = next(filter(None, names + [pod.spec.text("priorityClassName") for pod in self.pods]), "")
        for pod in self.pods:
            pod.spec.warn("priorityClassName", f'the whole job has the priority class "{chosen}"', unless=[chosen])
        return chosen

    def _marks(self) -> list[Fields]:
        owners = [self.manifest.metadata, *self.manifest.outer, *(pod.metadata for pod in self.pods)]
        return [owner.section(key) for owner in owners for key in ("labels", "annotations")]

    def _warn_of_other_marks(self) -> None:
        """Other labels and annotations are the user's own, but these were meant for a scheduler."""
        for marks in self._marks():
            for name in marks.names():
                if name in self._read:
                    marks.warn(name, "the first value in this job counts for all of it", [self.marked_text(name)])
                elif meant := closest(name, self._read, 0.93):
                    raise marks.error(name, f'unknown; did you mean "{meant}"?')
                elif name.partition("/")[0].endswith(("volcano.sh", "kueue.x-k8s.io", "scheduling.k8s.io")):
                    marks.warn(name, "hanse's scheduler does not read it")


def spread_minimum(total: int, floors: Sequence[int], ceilings: Sequence[int]) -> list[int]:
    """Shares a gang's minimum among its parties, in order: first up to their floors, then up to their ceilings."""
    shares = [0] * len(floors)
    for bounds in (floors, ceilings):
        for n, bound in enumerate(bounds):
            shares[n] += max(0, min(bound - shares[n], total - sum(shares)))
    return shares
