import re
from collections import Counter
from pathlib import Path

import hanse


def test_no_two_calls_share_a_name():
    """A call's name is its tag on a link, and one clash would stop every link from decoding any call."""
    sources = (path.read_text() for path in Path(hanse.__file__).parent.rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)\(Call\[", source, re.MULTILINE))
    assert "SubmitJob" in names
    assert [name for name, count in names.items() if count > 1] == []
