from hanse.dialects.manifests import translate
from hanse.model.queues import QueueState, Quota
from tests.dialects.builders import manifest, record, refusal, saved


def queue(name="q", metadata=None, **spec):
    return manifest("scheduling.volcano.sh/v1beta1", "Queue", name, spec, metadata)


def in_tree(name, path, weights):
    return queue(name, {"annotations": {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}})


def test_what_is_deserved_is_lent_except_for_the_guarantee():
    found = record(queue(guarantee={"resource": {"cpu": 1}}, deserved={"cpu": 3}, capability={"cpu": 8}, parent="root"))
    assert found.quotas == (Quota("", {"cpu": 3000}, {"cpu": 8000}, {"cpu": 2000}),)
    assert (found.parent, found.pooled) == ("root", False)


def test_a_capability_below_what_is_deserved_is_refused():
    assert "spec.capability.cpu: is less than the 3 cpu" in refusal(queue(deserved={"cpu": 3}, capability={"cpu": 2}))


def test_a_queue_can_be_applied_closed():
    assert record(queue() | {"status": {"state": "Closed"}}).state is QueueState.CLOSED


def test_hierarchy_annotations_define_each_parent_once_with_its_weight():
    found = translate(
        saved(in_tree("prod", "root/eng/prod", "1/2/8"), in_tree("dev", "root/eng/dev", "1/2/3")), "alice"
    )
    assert [(q.name, q.parent, q.weight, q.cohort) for q in (each.call.definition for each in found)] == [
        ("root.eng", "", 2, True),
        ("prod", "root.eng", 8, False),
        ("dev", "root.eng", 3, False),
    ]
    assert "each of the 3 steps" in refusal(in_tree("prod", "root/eng/prod", "1/2"))
