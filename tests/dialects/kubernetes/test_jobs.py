from datetime import UTC, datetime
from itertools import islice, pairwise

import pytest

from hanse.model.checks import turns
from hanse.model.jobs import Action, Rule, Trigger
from hanse.model.queues import PriorityClass
from tests.dialects.builders import batch_job, manifest, only_task, record, refusal, template, volcano_job, warned_paths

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


def test_only_a_job_that_kueue_would_manage_and_that_names_no_queue_goes_to_the_default_local_queue():
    annotated = batch_job(metadata={"annotations": {"scheduling.volcano.sh/queue-name": "default"}})
    aliases = [only_task(document).parties[0].queue_alias for document in (batch_job(), annotated, volcano_job())]
    assert aliases == ["default", "", ""]


@pytest.mark.parametrize("mark", ["kueue.x-k8s.io/queue-name", "scheduling.volcano.sh/queue-name"])
def test_a_job_cannot_name_two_queues(mark):
    document = volcano_job(queue="one")
    document["metadata"]["labels"] = {mark: "other"}
    assert f'metadata.labels.{mark}: conflicts with the queue "one"' in refusal(document)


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
        (cron_job("@every 7m"), "spec.schedule: cannot be honoured"),
        (cron_job("@every 30s"), "spec.schedule: cannot be honoured"),
        (cron_job("@every week"), "spec.schedule: the interval"),
        (cron_job("@daily", timeZone="Mars/Olympus"), "spec.timeZone: there is no time zone"),
    ],
)
def test_refusals(document, message):
    assert message in refusal(document)


def test_a_stepped_day_of_the_month_or_a_weekday_fires_a_schedule():
    schedule = record(cron_job("0 0 */10 * MON"))
    start = datetime(2026, 6, 2, tzinfo=UTC).timestamp()
    assert [turn.day for turn in islice(turns(schedule, start), 4)] == [8, 11, 15, 21]


@pytest.mark.parametrize(("interval", "minutes"), [("1m", 1), ("600s", 10), ("1h", 60), ("6h0m", 360), ("24h", 1440)])
def test_an_interval_that_divides_the_hour_or_the_day_is_kept(interval, minutes):
    document = cron_job(f"@every {interval}")
    moments = [turn.timestamp() for turn in islice(turns(record(document), 0), 8)]
    assert {later - earlier for earlier, later in pairwise(moments)} == {60 * minutes}
    assert warned_paths(document) == ["spec.schedule"]


def test_a_cron_jobs_settings():
    found = record(cron_job("@hourly", concurrencyPolicy="Forbid", startingDeadlineSeconds=5, failedJobsHistoryLimit=0))
    assert (found.overlap, found.latest_start, found.keep_succeeded, found.keep_failed) == ("Forbid", 5, 3, 0)


def test_priority_class():
    document = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "calm"}}
    found = record(document | {"value": -5, "globalDefault": True, "preemptionPolicy": "Never"})
    assert found == PriorityClass("alice", "calm", -5, is_default=True, preempts=False, origin=found.origin)


def test_a_limit_that_no_retry_can_reach_is_warned_about():
    job = batch_job(completionMode="Indexed", completions=3, backoffLimitPerIndex=0, backoffLimit=1)
    assert warned_paths(job) == ["spec.backoffLimit"]
