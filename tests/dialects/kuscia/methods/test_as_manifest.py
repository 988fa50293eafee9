import pytest

from hanse.dialects.kuscia.methods.as_manifest import translate_request
from hanse.model.errors import HanseError


def test_a_refusal_has_the_requests_own_path_even_if_a_key_holds_a_space():
    metadata = {"name": "j", "labels": {"fields/My team": "x"}}
    with pytest.raises(HanseError, match=r"^custom_fields\.My team: "):
        translate_request("KusciaJob", metadata, {}, {"metadata.labels.fields/": "custom_fields."}, [])
