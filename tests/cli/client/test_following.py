"""What a verb says of a job."""

from types import SimpleNamespace

import pytest

from hanse import Phase
from hanse.cli.client.following import outcome


@pytest.mark.parametrize(
    ("done", "phase", "said"),
    [
        ("approved", Phase.QUEUED, "etl approved; it is Queued"),
        ("approved", Phase.CANCELLED, "etl is approved, but has already ended as Cancelled"),
        ("cancelled", Phase.CANCELLED, "etl cancelled"),
    ],
)
def test_an_approval_after_the_end_does_not_read_as_a_start(done, phase, said):
    view = SimpleNamespace(phase=phase, stopping=None, reason=None)
    assert outcome(SimpleNamespace(name="etl"), done, view) == said
