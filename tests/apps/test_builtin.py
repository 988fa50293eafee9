"""What the built-in app makes of a submitted task, in each dialect."""

import json

import pytest

from hanse.apps.builtin import bind
from hanse.apps.psi.config import read_plan
from hanse.apps.psi.plan import Duplicates, Engine, Join, Protocol
from hanse.apps.psi.request import PsiRequest, PsiTable, psi_job
from hanse.dialects.kuscia.secretflow import declare_tables
from hanse.model.errors import HanseError
from hanse.model.jobs import Input, Output, Party, Task

OLD = {"domain": "preprocessing", "name": "psi", "version": "0.0.1"}
NEW = {"comp_id": "data_prep/psi:1.0.0"}


def task(attributes=None, component=NEW, **fields):
    paths = ("receiver_input/key", "sender_input/key") if component == OLD else ("input_ds1/keys", "input_ds2/keys")
    attributes = {f"input/{path}": {"ss": ["id"]} for path in paths} | (attributes or {})
    config = {
        "sf_node_eval_param": component | {"attr_paths": list(attributes), "attrs": list(attributes.values())},
        "sf_input_ids": ["left", "right"],
        "sf_output_ids": ["out"],
        "sf_output_uris": ["out.csv"],
    }
    draft = Task("t", (Party("alice"), Party("bob")), config=json.dumps(config | fields))
    return bind("secretflow-image", declare_tables(draft))


def plan(*arguments, **fields):
    return read_plan(task(*arguments, **fields).config)


def test_both_spellings_of_a_component_are_the_same():
    assert plan(component={"domain": "data_prep", "name": "psi", "version": "1.0.0"}) == plan()
    assert plan(component={"compId": NEW["comp_id"]}) == plan()


def test_tables_are_declared_with_each_partys_source_and_a_repeated_id_once():
    bound = task(
        sf_output_ids=["out", "out"], sf_output_uris=["out.csv"] * 2, sf_datasource_config={"bob": {"id": "lake"}}
    )
    assert bound.inputs == (Input("left"), Input("right"))
    assert bound.outputs == (Output("alice", "out", "out.csv"), Output("bob", "out", "out.csv", "lake"))
    assert bound.one_input_each


def test_one_name_for_both_inputs_follows_the_order_of_the_parties():
    assert task(sf_input_ids=["ids", "ids"]).inputs == (Input("ids", ("alice",)), Input("ids", ("bob",)))


@pytest.mark.parametrize("config", ["", "plain text", "[1]", '{"epochs": 3}'])
def test_other_apps_configs_declare_nothing(config):
    draft = Task("t", (Party("alice"),), config=config)
    assert declare_tables(draft) == draft


def test_only_receivers_get_outputs():
    bound = task({"receiver_parties": {"ss": ["bob"]}}, sf_output_ids=["out", "log"], sf_output_uris=["a", "b"])
    assert [(output.domain, output.name) for output in bound.outputs] == [("bob", "out"), ("bob", "log")]


def test_without_broadcast_the_owner_of_the_receiver_input_alone_receives():
    assert plan({"broadcast_result": {}}, OLD).receiving(["bob", "alice"]) == ("bob",)


@pytest.mark.parametrize(
    ("component", "attributes", "protocol"),
    [
        (NEW, {}, None),
        (NEW, {"protocol": {"is_na": True}}, None),
        (NEW, {"protocol": {"s": "PROTOCOL_KKRT"}}, Protocol.KKRT),
        (NEW, {"protocol": {"s": "PROTOCOL_ECDH"}}, Protocol.CURVE25519),
        (NEW, {"protocol": {"s": "PROTOCOL_ECDH"}, "protocol/PROTOCOL_ECDH": {"s": "CURVE_SM2"}}, Protocol.SM2),
        (OLD, {"protocol": {"s": "ECDH_PSI_2PC"}}, Protocol.FOURQ),
        (OLD, {"ecdh_curve_type": {"s": "CURVE_SM2"}}, Protocol.SM2),
        (OLD, {"protocol": {"s": "KKRT_PSI_2PC"}, "curve_type": {"s": "CURVE_SM2"}}, Protocol.KKRT),
    ],
)
def test_protocols(component, attributes, protocol):
    assert plan(attributes, component).protocol == protocol


def test_joins_duplicates_and_empty_results():
    read = plan(
        {
            "join_type": {"s": "left_join"},
            "join_type/left_join/left_side": {"ss": ["bob"]},
            "input_ds2_keys_duplicated": {"is_na": False},  # how protobuf writes false
            "allow_empty_result": {"b": False},
        }
    )
    assert read.keeping_unmatched(["alice", "bob"]) == ("bob",)
    assert [side.duplicates for side in read.sides] == [Duplicates.JOIN, Duplicates.REFUSE]
    assert (read.fail_if_empty, plan().fail_if_empty) == (True, False)


def test_what_has_no_effect_is_noted_by_name():
    attributes = {"protocol": {"s": "BC22_PSI_2PC"}, "bucket_size": {"i64": "8"}, "precheck_input": {"b": False}}
    notes = " ".join(plan(attributes, OLD, table_attrs=[{"table_id": "left"}]).notes)
    assert all(name in notes for name in ("BC22_PSI_2PC", "bucket_size", "precheck_input", "table_attrs"))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"component": {"comp_id": "ml.train/ss_sgd_train:1.0.0"}}, '"ml.train/ss_sgd_train:1.0.0"'),
        ({"component": OLD | {"version": "0.0.2"}}, '"preprocessing/psi:0.0.2"'),
        ({"attributes": {"reciever_parties": {"ss": ["bob"]}}}, 'no attribute "reciever_parties"'),
        ({"attributes": {"receiver_parties": {"s": "bob"}}}, 'takes its value in "ss"'),
        ({"attributes": {"receiver_parties": {"strings": ["bob"]}}}, "strings"),
        ({"attributes": {"receiver_parties": {"ss": ["eve"]}}}, 'receiver "eve" is not a party'),
        ({"attributes": {"protocol": {"s": "PROTOCOL_DP"}}}, '"PROTOCOL_DP"'),
        ({"attributes": {"join_type": {"s": "left_join"}}}, "left_side"),
        ({"attributes": {"input/input_ds2/keys": {"ss": ["a", "b"]}}}, "same number of columns"),
        ({"attributes": {"input/input_ds2/keys": {"is_na": True}}}, "input/input_ds2/keys must name a column"),
        ({"sf_input_partitions_spec": ["day=1", ""]}, "sf_input_partitions_spec"),
        ({"sf_input_ids": ["left"]}, "one table from each party"),
        ({"sf_input_ids": "left"}, "sf_input_ids"),
        ({"sf_output_uris": []}, "1 sf_output_ids but 0 sf_output_uris"),
        ({"sf_output_ids": [], "sf_output_uris": []}, "sf_output_ids must name the result"),
        ({"sf_node_eval_param": None}, "has no sf_node_eval_param"),
    ],
)
def test_refusals_name_their_cause(arguments, named):
    with pytest.raises(HanseError) as refusal:
        task(**arguments)
    assert named in refusal.value.message


def test_broken_json_is_called_that():
    with pytest.raises(HanseError, match="not valid JSON"):
        read_plan('{"a":')


def request(domains=("alice", "bob"), **settings):
    return PsiRequest(tuple(PsiTable(domain, "ids", ("id",)) for domain in domains), "out", **settings)


def test_a_native_request_passes_the_hubs_check_unchanged():
    (draft,) = psi_job(request(receivers=("bob",), join=Join.RIGHT), "alice").tasks
    assert bind("psi", draft) == draft
    assert draft.outputs == (Output("bob", "out", "out.csv"),)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"domains": ["alice"]}, "at least two"),
        ({"domains": ["alice", "alice"]}, "alice takes part twice"),
        ({"size_only": True, "join": Join.LEFT}, "size only"),
        ({"size_only": True, "engine": Engine.SPU}, "cannot count only"),
        ({"engine": Engine.BUILT_IN, "protocol": Protocol.RR22}, "needs the spu engine"),
        ({"join": Join.LEFT, "receivers": ("bob",)}, "alice, which is not a receiver"),
    ],
)
def test_a_native_request_that_makes_no_sense_is_refused(settings, named):
    with pytest.raises(HanseError, match=named):
        psi_job(request(**settings), "alice")
