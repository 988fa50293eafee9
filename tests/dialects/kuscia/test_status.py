import pytest

from hanse.dialects.kuscia.status import job_state, sentence, task_state
from hanse.model.reasons import Code, Reason
from hanse.model.views import Phase


def test_every_phase_has_one_of_kuscias_states():
    finished = {"Succeeded", "Failed"}
    of_jobs = {"AwaitingApproval", "Pending", "Running", "Suspended", "Cancelled", "ApprovalReject", *finished}
    assert {job_state(phase, midway=False) for phase in Phase} == of_jobs
    assert {task_state(phase, started) for phase in Phase for started in (False, True)} == {
        "Pending",
        "Running",
        *finished,
    }


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("alice has not approved", "alice has not approved"),
        ("table alice-table has no column id", "alice: table alice-table has no column id"),
        ("malice", "alice: malice"),
    ],
)
def test_an_error_names_its_party_once(message, expected):
    assert sentence(Reason(Code.APP_ERROR, message, "alice")) == expected


def test_an_error_stays_under_500_characters_and_a_note_is_no_error():
    assert len(sentence(Reason(Code.APP_ERROR, "x" * 9000, "d" * 63))) < 500
    assert sentence(Reason(Code.NOTE, "ran on the built-in engine")) == ""
