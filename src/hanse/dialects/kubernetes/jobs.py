"""Translates and shows a batch/v1 Job."""

import re
from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Json, Manifest, present, timestamp
from hanse.dialects.kubernetes import shapes
from hanse.dialects.kubernetes.conditions import cause, condition, last_change
from hanse.dialects.kubernetes.pods import Pod, read_pod
from hanse.dialects.kubernetes.workloads import QUEUE_LABEL, TASK, Workload
from hanse.model import limits
from hanse.model.calls import JobDetail
from hanse.model.jobs import Action, Contract, JobSpec, Rule, Task, Trigger
from hanse.model.reasons import Code
from hanse.model.views import Phase

_ACTIONS = {
    "FailJob": Action.FAIL,
    "FailIndex": Action.CARRY_ON,
    "Ignore": Action.RESTART_REPLICA,
    "Count": Action.RESTART_REPLICA,
}


def translate_job(manifest: Manifest) -> JobSpec:
    spec = manifest.spec
    parallelism = spec.integer("parallelism", 1, most=limits.REPLICAS)
    if not parallelism:
        raise spec.error("parallelism", "cannot be honoured: at 0 nothing runs; set suspend to hold the job")
    completions = spec.integer("completions", least=1, most=limits.REPLICAS)
    indexed = spec.choice("completionMode", ("NonIndexed", "Indexed")) == "Indexed"
    if indexed and spec.has("parallelism"):
        spec.require("completions")
    for key in ("backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"):
        if spec.has(key) and not indexed:
            raise spec.error(key, "needs completionMode: Indexed")
    indexes = completions or parallelism
    replicas = min(parallelism, indexes)

    pod = read_pod(manifest, spec, "", replicas)
    if pod.restart_policy not in ("Never", "OnFailure"):
        raise pod.spec.error("restartPolicy", "must be Never or OnFailure in a Job")
    spec.accept("selector", shape=shapes.LABEL_SELECTOR)
    spec.flag("manualSelector")
    spec.choice("podReplacementPolicy", ("Failed", "TerminatingOrFailed"))
    spec.warn("managedBy", "hanse runs the job itself", unless=["kubernetes.io/job-controller"])

    retries, on_failure = _retries(spec, indexes)
    workload = Workload(manifest)
    leaders, enough = _success_policy(spec, indexes)
    party = workload.party(pod, replicas, (*leaders, *_failure_rules(spec, pod), Rule(Trigger.FAILED, on_failure)))
    task = Task(
        TASK,
        (replace(party, completions=indexes, minimum=_minimum(workload, replicas)),),
        contracts=(Contract("indexed"),) if indexed else (),
        min_succeeded=enough,
        succeeds_early=enough is not None,
        retries=retries,
        deadline=spec.integer("activeDeadlineSeconds", least=1, most=limits.SECONDS),
    )
    return workload.job(task, spec.integer("ttlSecondsAfterFinished"), workload.suspended(spec))


def _minimum(workload: Workload, replicas: int) -> int:
    """Kubernetes starts pods one by one. Kueue admits them all at once, unless it is told that fewer will do."""
    fewest = workload.marked_number("kueue.x-k8s.io/job-min-parallelism", replicas)
    gang = workload.marked_number("scheduling.volcano.sh/group-min-member", replicas)
    return fewest or gang or (replicas if workload.marked_text(QUEUE_LABEL) else 1)


def _retries(spec: Fields, indexes: int) -> tuple[int, Action]:
    limit, each = spec.integer("backoffLimit"), spec.integer("backoffLimitPerIndex")
    spec.warn("maxFailedIndexes", "failed indexes are not counted against a limit of their own")
    if each is None:
        return 6 if limit is None else limit, Action.RESTART_REPLICA
    if each == 0:
        spec.warn("backoffLimit", "no index is retried, and the others carry on however many fail")
        return 0, Action.CARRY_ON
    shared = min(each * indexes, limits.RETRIES if limit is None else limit)
    spec.note("backoffLimitPerIndex", f"the indexes share {shared} retries, and the job fails when those are spent")
    return shared, Action.RESTART_REPLICA


def _failure_rules(spec: Fields, pod: Pod) -> list[Rule]:
    policy = spec.section("podFailurePolicy")
    if policy.given and pod.restart_policy != "Never":
        raise pod.spec.error("restartPolicy", "must be Never when the job has a podFailurePolicy")
    rules = []
    for rule in policy.sections("rules", 20):
        rule.require("action")
        word = rule.choice("action", _ACTIONS)
        action, spends = _ACTIONS[word], word != "Ignore"
        codes, conditions = rule.section("onExitCodes"), rule.sections("onPodConditions")
        if codes.given == bool(conditions):
            raise rule.error("", "needs either onExitCodes or onPodConditions")
        if codes.given:
            codes.require("operator", "values")
            values = set(codes.integers("values", most=255))
            chosen = values if codes.choice("operator", ("In", "NotIn")) == "In" else set(range(1, 256)) - values
            if 0 in chosen:
                raise codes.error("values", "0 is not a failure")
            if (
                codes.text("containerName")
                and len(pod.spec.sections("containers") + pod.spec.sections("initContainers")) > 1
            ):
                codes.warn("containerName", "the rule applies to whichever container fails")
            rules += [Rule(Trigger.FAILED, action, tuple(sorted(chosen)), spends_retry=spends)] if chosen else []
        for each in conditions:
            each.require("type")
            holds = each.choice("status", ("True", "False", "Unknown"), "True") == "True"
            if each.text("type") == "DisruptionTarget" and holds:
                rules += [Rule(trigger, action, spends_retry=spends) for trigger in (Trigger.EVICTED, Trigger.LOST)]
            else:
                each.note("", "ignored: DisruptionTarget is the only condition that a replica can have")
    return rules


def _success_policy(spec: Fields, indexes: int) -> tuple[list[Rule], int | None]:
    """Rules for the indexes of which one success is enough, and how many successes of any index are."""
    rules, counts = [], []
    for rule in spec.section("successPolicy").sections("rules", 20):
        named = _index_set(rule, indexes)
        if not named:
            rule.require("succeededCount")
        pool = len(named) or indexes
        count = rule.integer("succeededCount", pool, least=1, most=pool)
        if pool == indexes:
            counts.append(count)
        elif count == 1:
            rules.append(Rule(Trigger.SUCCEEDED, Action.SUCCEED, indexes=tuple(sorted(named))))
        else:
            rule.refuse("succeededIndexes", "a job can wait for one of some indexes, or for a number of all of them")
    return rules, min(counts, default=None)


def _index_set(rule: Fields, indexes: int) -> set[int]:
    found: set[int] = set()
    following = 0
    for span in filter(None, rule.text("succeededIndexes").split(",")):
        ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", span)
        if not ends or not following <= int(ends[1]) <= int(ends[2] or ends[1]) < indexes:
            raise rule.error("succeededIndexes", f'must list indexes below {indexes} in order, like "0,2-4"')
        following = int(ends[2] or ends[1]) + 1
        found.update(range(int(ends[1]), following))
    return found


def show_job(document: Json, detail: JobDetail) -> None:
    view, party = detail.view, detail.view.tasks[0].parties[0]
    code, message = cause(view)
    at = last_change(view)
    conditions: list[Json]
    match view.phase:
        case Phase.AWAITING_APPROVAL | Phase.QUEUED | Phase.STARTING:
            conditions = [condition("Suspended", False, at, code, message)]
        case Phase.RUNNING:
            conditions = []
        case Phase.SUSPENDED:
            conditions = [condition("Suspended", True, at, "JobSuspended", message)]
        case Phase.SUCCEEDED:
            early = party.succeeded < detail.spec.tasks[0].parties[0].indexes
            reason = "SuccessPolicy" if early else "CompletionsReached"
            conditions = [condition(kind, True, at, reason) for kind in ("SuccessCriteriaMet", "Complete")]
        case Phase.FAILED | Phase.CANCELLED | Phase.REJECTED:
            reason = _failure_reason(detail, code)
            conditions = [condition(kind, True, at, reason, message) for kind in ("FailureTarget", "Failed")]
    spec = document["spec"]
    spec["suspend"] = view.phase is Phase.SUSPENDED
    indexed = spec.get("completionMode") == "Indexed"
    document["status"] = present(
        conditions=conditions,
        startTime=timestamp(view.started_at),
        completionTime=view.phase is Phase.SUCCEEDED and timestamp(view.finished_at),
        active=party.active,
        succeeded=party.succeeded,
        failed=party.failed,
        completedIndexes=indexed and _spans(detail.succeeded),
        failedIndexes=indexed and _spans(detail.given_up),
    )


def _spans(indexes: Sequence[int]) -> str:
    """Like "1,3-5,7,8": three or more in a row become a range."""
    words: list[object] = []
    for _, pairs in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        row = [index for _, index in pairs]
        words += [f"{row[0]}-{row[-1]}"] if len(row) > 2 else row
    return ",".join(map(str, words))


def _failure_reason(detail: JobDetail, code: str) -> str:
    """Upstream's word for which limit or policy ended it. The message beside it has the app's own cause."""
    task, party = detail.spec.tasks[0], detail.view.tasks[0].parties[0]
    if code in (Code.DEADLINE, Code.STOPPED, Code.CANCELLED, Code.REJECTED) or not party.failed:
        return code
    statuses = {replica.exit_status for replica in party.replicas if replica.phase is Phase.FAILED}
    for rule in task.parties[0].rules:
        if rule.on is Trigger.FAILED and (not rule.exit_codes or statuses.intersection(rule.exit_codes)):
            if rule.action is Action.FAIL:
                return "PodFailurePolicy"
            return "FailedIndexes" if rule.action is Action.CARRY_ON else "BackoffLimitExceeded"
    return code
