from datetime import UTC, datetime
from itertools import islice

import pytest

from hanse.model.checks import turns
from hanse.model.jobs import Action, Rule, Trigger
from hanse.model.queues import PriorityClass
from tests.dialects.builders import batch_job, manifest, only_task, record, refusal, template, warned_paths

QUEUED = {"kueue.x-k8s.io/queue-name": "team"}


def cron_job(schedule, job=None, **spec):
    job = job or batch_job()
    job_template = {"metadata": job["metadata"], "spec": job["spec"]}
    return manifest("batch/v1", "CronJob", "nightly", {"schedule": schedule, "jobTemplate": job_template, **spec})


@pytest.mark.parametrize(
    ("spec", "replicas", "completions"),
    [({}, 1, 1), ({"completions": 5}, 1, 5), ({"parallelism": 3}, 3, 3), ({"parallelism": 9, "completions": 2}, 2, 2)],
)
def test_parallelism_and_completions(spec, replicas, completions):
    (party,) = only_task(batch_job(**spec)).parties
    assert (party.replicas, party.completions, party.minimum) == (replicas, completions, 1)


def test_kueue_admits_a_whole_job_unless_fewer_will_do():
    (whole,) = only_task(batch_job(parallelism=4, metadata={"labels": QUEUED})).parties
    partial = {"labels": QUEUED, "annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}
    assert (whole.queue_alias, whole.minimum) == ("team", 4)
    assert only_task(batch_job(parallelism=4, metadata=partial)).parties[0].minimum == 2


def test_kueues_labels_set_priority_and_deadline():
    labels = {"kueue.x-k8s.io/priority-class": "urgent", "kueue.x-k8s.io/max-exec-time-seconds": "10"}
    job = record(batch_job(template(priorityClassName="low"), metadata={"labels": labels}, activeDeadlineSeconds=60))
    assert (job.priority_class, job.tasks[0].deadline) == ("urgent", 10)


def test_a_schedulers_label_is_never_dropped_silently():
    assert 'did you mean "kueue.x-k8s.io/queue-name"' in refusal(
        batch_job(metadata={"labels": {"kueue.x-k8s.io/queue_name": "a"}})
    )
    annotations = {"kueue.x-k8s.io/elastic-job": "true", "example.org/owner": "me"}
    assert warned_paths(batch_job(metadata={"annotations": annotations})) == [
        "metadata.annotations.kueue.x-k8s.io/elastic-job"
    ]


def test_suspend_is_lifted_for_kueue_only_where_the_job_cannot_be_applied_again():
    named = batch_job(suspend=True, metadata={"labels": QUEUED})
    assert record(named).suspended
    assert warned_paths(named) == ["spec.suspend"]
    assert not record(
        batch_job(suspend=True, metadata={"labels": QUEUED, "name": None, "generateName": "j-"})
    ).suspended
    assert not record(cron_job("@daily", named)).job.suspended


def test_a_pod_failure_policy_becomes_rules_in_order():
    rules = [
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [42]}},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}},
    ]
    assert only_task(batch_job(podFailurePolicy={"rules": rules})).parties[0].rules == (
        Rule(Trigger.FAILED, Action.RESTART_REPLICA, (42,), spends_retry=False),
        Rule(Trigger.FAILED, Action.FAIL, tuple(range(2, 256))),
        Rule(Trigger.FAILED, Action.RESTART_REPLICA),
    )


def succeeding_with(*rules):
    return batch_job(completionMode="Indexed", completions=5, successPolicy={"rules": list(rules)})


def test_a_success_policy():
    found = only_task(succeeding_with({"succeededIndexes": "0,3-4", "succeededCount": 1}, {"succeededCount": 2}))
    assert found.parties[0].rules[0] == Rule(Trigger.SUCCEEDED, Action.SUCCEED, indexes=(0, 3, 4))
    assert (found.min_succeeded, found.succeeds_early) == (2, True)
    assert "cannot be honoured" in refusal(succeeding_with({"succeededIndexes": "0-1"}))
    assert "below 5" in refusal(succeeding_with({"succeededIndexes": "5"}))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (batch_job(template(restartPolicy=None)), "restartPolicy: must be Never or OnFailure"),
        (batch_job(completionMode="Indexed", parallelism=2), "spec.completions: is required"),
        (batch_job(backoffLimitPerIndex=1), "needs completionMode: Indexed"),
        (batch_job(completions=10_001), "must be at most 10000"),
        (cron_job("* * * *"), "spec.schedule: needs five fields"),
        (cron_job("61 * * * *"), "spec.schedule: "),
        (cron_job("@every 1h"), "spec.schedule: cannot be honoured"),
        (cron_job("@daily", timeZone="Mars/Olympus"), "spec.timeZone: there is no time zone"),
    ],
)
def test_refusals(document, message):
    assert message in refusal(document)


def test_a_stepped_day_of_the_month_or_a_weekday_fires_a_schedule():
    schedule = record(cron_job("0 0 */10 * MON"))
    start = datetime(2026, 6, 2, tzinfo=UTC).timestamp()
    assert [turn.day for turn in islice(turns(schedule, start), 4)] == [8, 11, 15, 21]


def test_a_cron_jobs_settings():
    found = record(cron_job("@hourly", concurrencyPolicy="Forbid", startingDeadlineSeconds=5, failedJobsHistoryLimit=0))
    assert (found.overlap, found.latest_start, found.keep_succeeded, found.keep_failed) == ("Forbid", 5, 3, 0)


def test_priority_class():
    document = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "calm"}}
    found = record(document | {"value": -5, "globalDefault": True, "preemptionPolicy": "Never"})
    assert found == PriorityClass("alice", "calm", -5, is_default=True, preempts=False, origin=found.origin)
