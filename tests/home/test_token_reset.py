import os

import pytest

from hanse.home.token_reset import reset_token
from hanse.model.errors import HanseError


def test_another_user_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    (file := tmp_path / "site.json").write_text("{}")
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    with pytest.raises(HanseError, match="run this as that user"):
        reset_token(tmp_path, None, hub=False)
    assert list(tmp_path.iterdir()) == [file]
