import msgspec
import pytest

from hanse.api.routes.command import Command, prefix_for, submission
from hanse.model.errors import HanseError
from hanse.model.nodes import Requirement, Toleration


def submit(**fields):
    return submission(msgspec.convert({"command": ["true"], **fields}, Command), "alice")


def test_a_bare_command_takes_one_cpu_and_a_generated_name():
    call = submit()
    assert (call.generate_name, call.spec.name) == (True, "true-")
    assert call.spec.tasks[0].parties[0].resources == {"cpu": 1000}


def test_every_setting_reaches_the_job():
    call = submit(
        name="fit",
        namespace="lab",
        cpu="500m",
        memory="1Gi",
        resources={"nvidia.com/gpu": 2},
        replicas=3,
        env={"SEED": "7"},
        folder="/srv",
        queue="research",
        priority=-4,
        selector={"disk": "ssd", "zone": "a"},
        tolerations=["spot", "gpu=a100:NoSchedule"],
        retries=5,
        back_off="10m",
        deadline="1h30m",
        grace=0,
        ttl=0,
        suspended=True,
    )
    job, (task,), (party,) = call.spec, call.spec.tasks, call.spec.tasks[0].parties
    assert (call.generate_name, job.full_name, job.priority, job.ttl, job.suspended) == (False, "lab/fit", -4, 0, True)
    assert (task.retries, task.back_off, task.max_back_off, task.deadline, task.grace) == (5, 600, 600, 5400, 0)
    assert (party.domain, party.replicas, party.queue) == ("alice", 3, "research")
    assert party.resources == {"cpu": 500, "memory": 2**30, "nvidia.com/gpu": 2}
    assert (party.program.env, party.program.host_dir, party.program.expands) == ({"SEED": "7"}, "/srv", False)
    assert party.placement.selector == ((Requirement("disk", "In", ("ssd",)), Requirement("zone", "In", ("a",))),)
    assert party.placement.tolerations == (Toleration("spot"), Toleration("gpu", "a100", "NoSchedule"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"command": []}, "the command is empty"),
        ({"folder": "here"}, "not an absolute path"),
        ({"cpu": -1}, "cpu '-1' is not a quantity"),
        ({"memory": "8 gigs"}, "512Mi or 8Gi"),
        ({"resources": {"cpu": 2}}, "cpu has a setting of its own"),
        ({"deadline": "soon"}, "deadline 'soon' is not a duration"),
        ({"tolerations": ["spot:Never"]}, "NoSchedule"),
        ({"priority": 0, "priority_class": "high"}, "not both"),
    ],
)
def test_a_bad_setting_is_named(fields, words):
    with pytest.raises(HanseError, match=words):
        submit(**fields)


@pytest.mark.parametrize(
    ("program", "prefix"),
    [("/usr/bin/Python3.11", "python3-11-"), ("./训练", "job-"), ("a" * 23 + "_b", "a" * 23 + "-")],
)
def test_any_program_gives_a_valid_name(program, prefix):
    assert prefix_for(program) == prefix
