import math

import msgspec
import pytest

from hanse.model import orders
from hanse.model.apps import Probe, Program
from hanse.model.checks import check_definition, check_job
from hanse.model.definitions import Schedule, Template
from hanse.model.errors import HanseError
from hanse.model.jobs import JobSpec, Party, Task
from hanse.model.reasons import Code, Reason
from hanse.model.record import digest
from hanse.model.resources import parse_duration, parse_quantity

ALICE = (Party("alice"),)


def job(*tasks, name="job"):
    return JobSpec(name, "alice", tasks or (Task("a", ALICE),))


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (job(Task("a", ALICE, after=("b",)), Task("b", ALICE, after=("a",))), "cycle: a -> b -> a"),
        (job(Task("a", ALICE, after=("z",))), "'z', and there is no such task"),
        (job(Task("a", ALICE, tolerable=True), Task("b", ALICE, after=("a",))), "tolerable"),
        (job(Task("a", ALICE), Task("a", ALICE)), '2 tasks are named "a"'),
        (job(*(Task(f"t{n}", ALICE) for n in range(129))), "129 tasks; the limit is 128"),
        (job(Task("a", (Party("alice", replicas=10_001),))), "the limit is 10000"),
        (job(Task("a", (Party("alice", replicas=2, minimum=3),))), "minimum is 3; it must be at most 2"),
        (job(Task("a", ALICE, deadline=float("nan"))), "the deadline is nan"),
        (job(Task("a", (Party("alice", program=Program(readiness=Probe(period=math.inf))),))), "period is inf"),
        (job(Task("a", (Party("alice", "w", after_roles=("w",)), Party("bob", "w")))), "cycle: w -> w"),
        (job(name="../x"), "may hold only"),
    ],
)
def test_a_job_that_cannot_work_is_refused_by_name(spec, words):
    with pytest.raises(HanseError, match=words):
        check_job(spec)


@pytest.mark.parametrize(
    ("cron", "zone", "words"),
    [("* * * *", "UTC", "five fields"), ("0 0 30 2 *", "UTC", "cannot be read|never"), ("@daily", "../x", "time zone")],
)
def test_a_schedule_that_cannot_fire_is_refused(cron, zone, words):
    with pytest.raises(HanseError, match=words):
        check_definition(Schedule("alice", "nightly", cron, job(), time_zone=zone))


def test_a_template_cannot_name_another():
    with pytest.raises(HanseError, match="names the template 'inner'"):
        check_definition(Template("alice", "outer", job(Task("a", template="inner"))))


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_a_report_with_a_number_that_could_not_be_stored_is_not_decoded(number):
    for report in (
        orders.Probed("a", 1, number, True),
        orders.Progressed("a", 1, number),
        orders.LinkBroken("a", number, Reason(Code.LINK_BROKEN, "cut")),
        orders.Exited("a", 1, 1e9, number, 0),
    ):
        with pytest.raises(msgspec.ValidationError):
            msgspec.msgpack.decode(msgspec.msgpack.encode(report), type=orders.Report)


def test_quantities_and_durations_read_as_kubernetes_spells_them():
    assert [parse_quantity("cpu", text) for text in ("500m", 1.5, "2", "1e3", "0.0001")] == [500, 1500, 2000, 10**6, 1]
    assert [parse_quantity("memory", text) for text in ("1Ki", "1k", "1.5Gi")] == [1024, 1000, 3 * 2**29]
    assert [parse_duration("ttl", text) for text in (90, "1.5", "1h30m", "250ms")] == [90, 1.5, 5400, 0.25]
    for text in ("-1", "8GB", "", "1e99", "٣"):
        with pytest.raises(HanseError):
            parse_quantity("memory", text)


def test_a_digest_follows_the_meaning_and_not_the_spelling():
    spelt_out = JobSpec("job", "alice", (Task("a", ALICE, grace=10.0, deadline=5.0),), "".join("default"))
    assert digest(spelt_out) == digest(job(Task("a", ALICE, deadline=5))) != digest(job(Task("a", ALICE, deadline=6)))
