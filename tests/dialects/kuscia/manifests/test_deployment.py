import asyncio
import json
from datetime import UTC, datetime

import pytest

from hanse.dialects.manifests import translate
from hanse.model.apps import OPERATOR, App, Program, Role
from hanse.model.calls import Caller, Defined, ListDefinitions, SubmitJob
from hanse.model.checks import check_job
from hanse.model.errors import HanseError, Problem


class EmptyHub:
    caller = Caller("alice")

    def __init__(self, image):
        self.app = App("model", (Role((), Program(image=image), replicas=3),), OPERATOR)
        self.submitted = []

    async def call(self, call):
        if isinstance(call, ListDefinitions):
            return (Defined(self.app, datetime.now(UTC)),)
        if not isinstance(call, SubmitJob):
            raise HanseError(Problem.NOT_FOUND, "no such service")
        self.submitted.append(call.spec)
        return None


def deploy(*templates, image="none", **fields):
    parties = [
        {"domainID": domain, "appImageRef": "model", "template": template, **fields}
        for domain, template in zip(("alice", "bob"), templates, strict=False)
    ]
    head = {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": "KusciaDeployment", "metadata": {"name": "s"}}
    (translated,) = translate(json.dumps(head | {"spec": {"initiator": "alice", "parties": parties}}).encode(), "alice")
    hub, warnings = EmptyHub(image), list(translated.warnings)
    asyncio.run(translated.call.run(hub, warnings))
    return next(iter(hub.submitted), None), warnings


def rolling(replicas, surge, unavailable):
    return {"replicas": replicas, "strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}


@pytest.mark.parametrize(
    ("templates", "groups", "surge", "unavailable"),
    [
        (({}, {"replicas": 2}), [(2, 1), (1, 1)], 1, 0),  # alice has as many as her app says
        (({"replicas": 8}, {"replicas": 4}), [(2, 1)] * 4, 1, 1),
        ((rolling(4, "100%", 0), rolling(4, 2, "50%")), [(1, 1)] * 4, 2, 0),
        ((rolling(2, 0, "10%"),), [(1,)] * 2, 0, 1),  # rounded down, it could never move
        (({"replicas": 200},), [(2,)] * 72 + [(1,)] * 56, 32, 32),
    ],
)
def test_replicas_are_spread_over_groups_and_the_strictest_strategy_holds(templates, groups, surge, unavailable):
    spec, warnings = deploy(*templates)
    assert [tuple(party.replicas for party in task.parties) for task in spec.tasks] == groups
    assert (spec.service.groups, spec.service.surge, spec.service.unavailable) == (len(groups), surge, unavailable)
    assert warnings == []
    check_job(type(spec)("s-1", spec.initiator, spec.tasks, service=spec.service))


@pytest.mark.parametrize(
    ("templates", "fields", "message"),
    [
        ((rolling(2, 0, "0%"),), {}, "maxUnavailable: cannot be 0"),
        ((rolling(2, "some", 1),), {}, "maxSurge: must be a count or a percentage"),
        (({"replicas": 0}, {"replicas": 1}), {}, "only all of them can have 0"),
        (({"spec": {"containers": [{"name": "c", "command": ["sh"]}]}},), {}, "command: cannot be honoured"),
        (({},), {"serviceNamePrefix": "Upper"}, "serviceNamePrefix: must be"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_its_path(templates, fields, message):
    with pytest.raises(HanseError, match=message):
        deploy(*templates, **fields)


def test_a_misspelt_field_is_not_passed_over():
    with pytest.raises(HanseError, match=r"spec\.parties\[0\]\.template\.replica: unknown field"):
        deploy({"replica": 2})


def test_scqls_broker_starts_nothing():
    spec, warnings = deploy({}, image="registry.example/secretflow/scql:latest")
    assert spec is None
    assert "SQL broker built in" in warnings[0]
