import pytest

from hanse.api.paths import locate
from hanse.model.errors import HanseError


def test_a_name_cannot_reach_another_route():
    assert locate("jobs", "lab/why") == ("/jobs/why", {"namespace": "lab"})
    assert locate("jobs", "x?domain=bob#") == ("/jobs/x%3Fdomain%3Dbob%23", {})
    for name in ("", "a/b/stop", "/a", "a/"):
        with pytest.raises(HanseError, match=r"(?i)name"):
            locate("jobs", name)
