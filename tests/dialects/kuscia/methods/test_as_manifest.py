import pytest

from hanse.dialects.kuscia.methods.as_manifest import translate_request
from hanse.model.errors import HanseError


def test_a_refusal_has_the_requests_own_path_even_if_a_key_holds_a_space():
    metadata = {"name": "j", "labels": {"fields/My team": "x"}}
    with pytest.raises(HanseError, match=r"^custom_fields\.My team: "):
        translate_request("KusciaJob", metadata, {}, {"metadata.labels.fields/": "custom_fields."}, [])


def test_a_request_with_too_many_values_is_not_called_a_file_with_aliases(monkeypatch):
    monkeypatch.setattr("hanse.dialects.documents.VALUES", 100)
    with pytest.raises(HanseError, match=r"^the request is over the limit of 100 keys and values"):
        translate_request("KusciaJob", {"name": "j"}, {"tasks": [0] * 100}, {}, [])
