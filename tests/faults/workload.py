"""Random jobs, nodes and queues."""

from hanse.model.apps import AppRef
from hanse.model.checks import check_job
from hanse.model.jobs import Action, JobSpec, Output, Party, Rule, Task, Trigger
from hanse.model.nodes import Node
from hanse.model.queues import Queue, QueueState, Quota, Victims

DOMAINS = ("alice", "bob")
QUEUES = ("default", "left", "right")
LARGEST_GANG = 4000  # fits any domain and any quota that is left once faults stop


def nodes():
    names = {"alice": ("a1", "a2"), "bob": ("b1",)}
    gpus = {"devices": {"gpu": ("0", "1")}}
    return [Node(d, name, {"cpu": 4000, "gpu": 2}, **gpus) for d in DOMAINS for name in names[d]]


def queue(rng, domain, name, pooled):
    guaranteed = {"cpu": rng.choice((0, 1000, 2000, 4000)), "gpu": 2}
    limit = {"cpu": guaranteed["cpu"] + rng.choice((0, 2000, 4000))} if rng.random() < 0.7 else {}
    return Queue(
        domain,
        name,
        parent="shared",
        quotas=(Quota(guaranteed=guaranteed, limit=limit),),
        pooled=pooled,
        weight=rng.choice((1, 1, 3)),
        state=rng.choice([QueueState.OPEN] * 9 + [QueueState.HELD, QueueState.DRAINING]),
        strict_order=rng.random() < 0.3,
        preempts=rng.choice((Victims.LOWER, Victims.LOWER, Victims.NEVER)),
    )


def roomy_queue(domain, name, pooled):
    return Queue(domain, name, "shared", quotas=(Quota(guaranteed={"cpu": LARGEST_GANG, "gpu": 2}),), pooled=pooled)


def job(rng, name):
    initiator = rng.choice(DOMAINS)
    tasks = []
    for number in range(rng.choice((1, 1, 1, 2, 3))):
        after = tuple(task.name for task in tasks if not task.tolerable and rng.random() < 0.5)
        tasks.append(_task(rng, f"t{number}", initiator, after))
    spec = JobSpec(
        name,
        initiator,
        tuple(tasks),
        max_parallelism=rng.choice((None, 1, 2)),
        fail_fast=rng.random() < 0.5,
        priority=rng.choice((0, 0, 5, 9)),
        suspended=rng.random() < 0.05,
        ttl=rng.choice((None, None, 0, 20)),
    )
    check_job(spec)
    return spec


def _task(rng, name, initiator, after):
    shape, options = rng.choice(("single", "single", "joint", "joint", "roles", "indexed")), {}
    queue = rng.choice(QUEUES)
    if shape == "single":
        parties = [Party(initiator, resources={"cpu": rng.choice((500, 2000, 4000))}, queue=queue)]
    elif shape == "joint":
        resources = {"cpu": rng.choice((1000, 3000))}
        parties = [Party(domain, app=AppRef("app"), resources=resources, queue=queue) for domain in DOMAINS]
        options["outputs"] = tuple(Output(domain, "out", "out.csv") for domain in DOMAINS if rng.random() < 0.5)
    elif shape == "roles":
        lead = Party(
            initiator, "lead", resources={"cpu": 1000, "gpu": rng.choice((0, 1))}, queue=queue, rules=_rules(rng)
        )
        crew = Party(
            initiator,
            "crew",
            resources={"cpu": 1000},
            queue=queue,
            replicas=3,
            minimum=rng.choice((None, 0, 1)),
            after_roles=rng.choice(((), ("lead",))),
            rules=_rules(rng),
        )
        parties = [lead, crew]
        options = {"min_succeeded": rng.choice((None, None, 2)), "linger": rng.choice((0, 3))}
        options["succeeds_early"] = bool(options["min_succeeded"]) and rng.random() < 0.5
    else:
        resources = {"cpu": 1000}
        parties = [
            Party(initiator, resources=resources, queue=queue, replicas=3, minimum=1, completions=5, rules=_rules(rng))
        ]
    return Task(
        name,
        tuple(parties),
        after=after,
        priority=rng.choice((0, 1)),
        tolerable=rng.random() < 0.1,
        retries=rng.choice((0, 0, 1, 3)),
        deadline=rng.choice((None, None, None, 8)),
        start_timeout=rng.choice((None, None, None, None, 15)),
        grace=2,
        back_off=rng.choice((1, 1, 0)),
        **options,
    )


def _rules(rng):
    choices = [
        *(Rule(Trigger.FAILED, action) for action in Action),
        Rule(Trigger.FAILED, Action.RESTART_REPLICA),
        Rule(Trigger.FAILED, Action.RESTART_REPLICA, exit_codes=(137,), spends_retry=False),
        Rule(Trigger.LOST, Action.RESTART_REPLICA),
        Rule(Trigger.EVICTED, Action.FAIL),
        Rule(Trigger.EVICTED, Action.SUSPEND),
        Rule(Trigger.ROLE_SUCCEEDED, Action.SUCCEED),
        Rule(Trigger.ROLE_SUCCEEDED, Action.RESTART_ROLE),
        Rule(Trigger.SUCCEEDED, Action.SUCCEED, indexes=(0,)),
    ]
    return tuple(rng.sample(choices, rng.choice((0, 1, 2))))
