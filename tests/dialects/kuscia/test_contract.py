import json

from hanse.dialects.kuscia.contract import set_up
from hanse.dialects.kuscia.endpoints import endpoint_name
from hanse.model.apps import ConfigFile, Port, Program, Scope
from hanse.model.jobs import Party, Task
from hanse.model.wiring import ReplicaAddress, Setup, Wiring

PORTS = (Port("spu", Scope.CLUSTER, "GRPC"), Port("global", Scope.DOMAIN), Port("node-manager"))


def second_replica_of_bob(template: str = "", config: str = "", env: dict[str, str] | None = None) -> Setup:
    program = Program(ports=PORTS, configs=(ConfigFile("/work/conf", template),))
    parties = (Party("alice", "host", program=program), Party("bob", program=program, replicas=2))
    own = {"spu": 21, "global": 22, "node-manager": 23}
    addresses = (
        {0: ReplicaAddress("127.0.0.1", {"spu": 1})},
        {0: ReplicaAddress("127.0.0.1", {"spu": 11, "global": 12}), 1: ReplicaAddress("127.0.0.1", own)},
    )
    task = Task("alias", parties, public_id="task-7", config=config)
    return set_up(Wiring("job", "default", task, 1, 1, own, addresses, env or {}), {})


def test_the_cluster_is_spelt_as_protojson_with_an_address_for_each_reachable_port():
    assert json.loads(second_replica_of_bob().env["TASK_CLUSTER_DEFINE"]) == {
        "parties": [
            {
                "name": "alice",
                "role": "host",
                "services": [
                    {"portName": "spu", "endpoints": ["127.0.0.1:1"]},
                    {"portName": "global", "endpoints": ["task-7-host-0-global.alice.svc:0"]},
                ],
            },
            {
                "name": "bob",
                "role": "",
                "services": [
                    {"portName": "spu", "endpoints": ["127.0.0.1:11", "127.0.0.1:21"]},
                    {"portName": "global", "endpoints": ["127.0.0.1:12", "127.0.0.1:22"]},
                ],
            },
        ],
        "selfPartyIdx": 1,
        "selfEndpointIdx": 1,
    }


def test_a_replica_is_told_all_its_own_ports():
    env = second_replica_of_bob().env
    assert json.loads(env["ALLOCATED_PORTS"])["ports"] == [
        {"name": "spu", "port": 21, "scope": "Cluster", "protocol": "GRPC"},
        {"name": "global", "port": 22, "scope": "Domain", "protocol": "HTTP"},
        {"name": "node-manager", "port": 23, "scope": "Local", "protocol": "HTTP"},
    ]
    assert env["KUSCIA_PORT_NODE_MANAGER_NUMBER"] == "23"


def test_templates_see_the_environment_in_capitals_but_it_cannot_replace_the_task():
    env = {"level": "debug", "HANSE_JOB": "job", "TASK_ID": "forged"}
    setup = second_replica_of_bob("{{.LEVEL}} {{.HANSE_JOB}} {{.TASK_ID}} {{.KUSCIA_DOMAIN_ID}}", env=env)
    assert setup.files == {"/work/conf": "debug job task-7 bob"}


def test_a_config_too_large_for_the_environment_still_reaches_the_template():
    setup = second_replica_of_bob("{{.TASK_INPUT_CONFIG}}", config="x" * 200_000)
    assert "TASK_INPUT_CONFIG" not in setup.env
    assert setup.files["/work/conf"] == "x" * 200_000


def test_an_endpoints_name_is_always_a_dns_label():
    assert endpoint_name("7up", Party("bob"), 0, PORTS[0], 1) == "svc-7up-0-spu.bob.svc"
    labels = {endpoint_name("t" * 70, Party("bob"), index, PORTS[0], 1).split(".")[0] for index in (0, 1)}
    assert [len(label) for label in labels] == [63, 63]
