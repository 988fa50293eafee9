import pytest

from hanse.cli.kinds import is_job_of, kind_named, namespace_named

KUSCIA, VOLCANO, TORCH, PLAIN = "KusciaJob.kuscia.secretflow", "Job.batch.volcano.sh", "PyTorchJob.kubeflow.org", ""


@pytest.mark.parametrize(
    ("word", "listed"),
    [
        ("jobs", {KUSCIA, VOLCANO, TORCH, PLAIN}),
        ("kj", {KUSCIA}),
        ("vcjobs", {VOLCANO}),
        ("jobs.batch.volcano.sh", {VOLCANO}),
        ("PyTorchJob", {TORCH}),
        ("tfjobs", set()),
    ],
)
def test_an_upstream_kind_lists_its_own_jobs(word, listed):
    assert kind_named(word) == "job"
    assert {kind for kind in (KUSCIA, VOLCANO, TORCH, PLAIN) if is_job_of(word, kind)} == listed


def test_cross_domain_is_the_default_namespace_for_kuscia_jobs_alone():
    assert [namespace_named(word, "cross-domain") for word in ("kj", "jobs")] == ["default", "cross-domain"]
