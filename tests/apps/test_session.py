import errno
from contextlib import closing

import pytest

from hanse.apps.session import as_failure
from hanse.apps.workspace import Workspace


def test_an_error_from_the_middle_of_a_result_is_quoted_only_in_the_log(tmp_path, capsys):
    late = "SELECT CASE WHEN range = 3000000 THEN error('top secret') END FROM range(4000000)"
    with closing(Workspace(tmp_path)) as work, pytest.raises(Exception, match="top secret") as raised:
        list(work.batches(late))
    assert "top secret" not in as_failure(raised.value).message
    assert "top secret" in capsys.readouterr().err


def test_an_error_of_the_system_is_named():
    assert "Address already in use" in as_failure(OSError(errno.EADDRINUSE, "Address already in use")).message
