import json
import re

import pytest

from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages import jobs as messages
from hanse.dialects.kuscia.messages.apps import CreateAppImageRequest
from hanse.dialects.kuscia.messages.grants import PutGrantRequest
from hanse.dialects.kuscia.messages.jobs import ApproveJobRequest, CreateJobRequest, EventType
from hanse.dialects.kuscia.messages.tables import DomainData
from hanse.model.errors import HanseError


def test_both_spellings_quoted_numbers_and_nulls_read_alike():
    snake = {"job_id": "j", "max_parallelism": 2, "tasks": [{"app_image": "a"}], "custom_fields": {"my_Key": ""}}
    camel = {
        "jobId": "j",
        "maxParallelism": "2",
        "initiator": None,
        "tasks": [{"appImage": "a", "parties": None, "priority": 0.0}],
        "customFields": {"my_Key": None},
    }
    expected = CreateJobRequest(None, "j", "", 2, (messages.Task("a"),), {"my_Key": ""})
    assert protojson.read(snake, CreateJobRequest, []) == protojson.read(camel, CreateJobRequest, []) == expected


@pytest.mark.parametrize("result", [2, "APPROVE_RESULT_REJECT"])
def test_an_enum_is_read_by_name_or_number(result):
    assert protojson.read({"result": result}, ApproveJobRequest, []).result.name == "APPROVE_RESULT_REJECT"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_body_is_read_as_editors_save_it(encoding):
    assert protojson.parse('{\r\n\t"a": "é"}\r\n'.encode(encoding)) == {"a": "é"}


@pytest.mark.parametrize(
    "body", [b'{"a":', b"{'a': 1}", '{"a": "é"}'.encode("latin-1"), b'{"a": "\\ud800"}', b"[" * 100_000, b"{} {}"]
)
def test_a_broken_body_is_refused_as_such(body):
    with pytest.raises(HanseError, match="not valid JSON"):
        protojson.parse(body)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "the request body must be an object, not a list"),
        ({"job_id": 7}, "job_id must be a string, not 7"),
        ({"tasks": {}}, "tasks must be a list, not an object"),
        ({"tasks": [None]}, "tasks[0] must be an object, not null"),
        ({"tasks": [{"task_input_config": {}}]}, "tasks[0].task_input_config must be a string, not an object"),
        ({"tasks": [{"tolerable": "yes"}]}, 'tasks[0].tolerable must be true or false, not "yes"'),
        ({"maxParallelism": True}, "maxParallelism must be a whole number, not true"),
        ({"max_parallelism": 2**31}, "must be a whole number from -2147483648 to 2147483647"),
        ({"job_id": "a", "jobId": "b"}, "jobId is given twice"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_path(value, message):
    with pytest.raises(HanseError, match=re.escape(message)):
        protojson.read(value, CreateJobRequest, [])


def test_an_unknown_field_is_warned_about_by_path():
    warnings = []
    protojson.read({"tasks": [{}, {"dependecies": ["a"]}]}, CreateJobRequest, warnings)
    assert warnings == ["tasks[1].dependecies: unknown field, ignored (did you mean dependencies?)"]


def test_an_unknown_field_that_restricts_an_app_is_refused():
    with pytest.raises(HanseError, match=r"deploy_templates\[0\].network_policy: .* would lift a restriction"):
        protojson.read({"deploy_templates": [{"network_policy": {"ingresses": []}}]}, CreateAppImageRequest, [])


@pytest.mark.parametrize(
    "fields", [{"limit": {"use_cont": 1}}, {"limit": {"until": 1}}, {"limits": {"use_count": 1}}, {"useCount": 1}]
)
def test_a_grant_whose_limit_is_not_understood_is_refused(fields):
    with pytest.raises(HanseError, match="would lift a restriction"):
        protojson.read({"grant_domain": "bob", **fields}, PutGrantRequest, [])


def test_what_kuscias_tutorials_add_to_a_grant_is_only_warned_about():
    warnings = []
    protojson.read({"author": "alice", "domaindatagrant": "x"}, PutGrantRequest, warnings)
    assert len(warnings) == 2


def test_an_answer_has_every_field_and_quotes_64_bit_numbers():
    assert protojson.write(messages.Party(bandwidth_limits=(messages.BandwidthLimit("bob", 5),))) == {
        "domain_id": "",
        "role": "",
        "resources": None,
        "bandwidth_limits": [{"destination_id": "bob", "limit_kbps": "5"}],
    }
    assert protojson.write(DomainData())["file_format"] == "UNKNOWN"


def test_a_watch_event_is_spelt_as_go_spells_it():
    added = messages.WatchJobEvent(EventType.ADDED, messages.JobStatus("j", messages.JobStatusDetail("Pending")))
    assert protojson.write_populated(added) == {"object": {"job_id": "j", "status": {"state": "Pending"}}}
    assert json.dumps(protojson.write_populated(messages.WatchJobEvent(EventType.HEARTBEAT))) == '{"type": 4}'
