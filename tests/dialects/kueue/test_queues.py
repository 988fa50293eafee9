import pytest

from hanse.model.nodes import Taint
from hanse.model.queues import QueueState, Quota, Victims
from tests.dialects.builders import group, kueue, record, refusal, warned_paths


def cluster_queue(version="v1beta2", **spec):
    return kueue("ClusterQueue", "q", version, **{"namespaceSelector": {}, **spec})


@pytest.mark.parametrize(("version", "key"), [("v1beta1", "cohort"), ("v1beta2", "cohortName")])
def test_quota_with_borrowing_and_lending(version, key):
    groups = [group("spot", cpu={"nominalQuota": 4, "borrowingLimit": "500m", "lendingLimit": 1}, memory="1Gi")]
    found = record(cluster_queue(version, resourceGroups=groups, fairSharing={"weight": "750m"}, **{key: "all"}))
    assert found.quotas == (Quota("spot", {"cpu": 4000, "memory": 2**30}, {"cpu": 4500}, {"cpu": 1000}),)
    assert (found.parent, found.pooled, found.weight) == ("all", True, 0.75)


def test_nothing_is_preempted_unless_the_queue_says_so():
    found = record(cluster_queue())
    assert (found.preempts, found.reclaims, found.strict_order, found.namespaces) == (
        Victims.NEVER,
        Victims.NEVER,
        False,
        (),
    )


def test_a_queue_without_a_namespace_selector_admits_nobody_and_says_so():
    document = cluster_queue(namespaceSelector=None)
    assert record(document).namespaces is None
    assert warned_paths(document) == ["spec.namespaceSelector"]


def test_the_other_kinds():
    alias = record(
        kueue("LocalQueue", "mine", metadata={"namespace": "team"}, clusterQueue="q", stopPolicy="HoldAndDrain")
    )
    assert (alias.namespace, alias.queue, alias.state) == ("team", "q", QueueState.DRAINING)
    cohort = record(kueue("Cohort", "lab", parentName="all", resourceGroups=[group(cpu=2)]))
    assert (cohort.cohort, cohort.parent, cohort.quotas[0].guaranteed) == (True, "all", {"cpu": 2000})
    flavor = record(kueue("ResourceFlavor", "spot", nodeTaints=[{"key": "spot", "value": True, "effect": "NoExecute"}]))
    assert flavor.taints == (Taint("spot", "true", "NoExecute"),)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"cohort": "all"}, 'spec.cohort: unknown field; did you mean "cohortName"?'),
        ({"resourceGroups": [group(cpu={"nominalQuota": 1, "borrowingLimit": 1})]}, "needs a cohort"),
        (
            {"cohortName": "all", "resourceGroups": [group(cpu={"nominalQuota": 1, "lendingLimit": 2})]},
            "more than nominalQuota",
        ),
        ({"resourceGroups": [group("a", cpu=1), group("b", cpu=1)]}, "cpu is covered twice"),
        ({"resourceGroups": [group(cpu=1) | {"coveredResources": ["cpu", "memory"]}]}, "no quota for memory"),
        ({"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, "while reclaimWithinCohort is Never"),
        ({"admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]}}, "cannot be honoured"),
        (
            {"namespaceSelector": {"matchExpressions": [{"key": "guest", "operator": "DoesNotExist"}]}},
            "shut out no namespace",
        ),
    ],
)
def test_refusals(spec, message):
    assert message in refusal(cluster_queue(**spec))
